#include <gtest/gtest.h>

#include "ir/printer.h"
#include "ir/structural_equal.h"
#include "script/parse.h"
#include "support/error.h"

namespace stratir::script {
namespace {

std::string failure_of(const std::string& text) {
  try {
    (void)parse_module(text, "kernel.py");
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

TEST(Script, AWholeFileIsReadWithNoPython) {
  const ir::Module module = parse_module(R"(
"""A file as a user keeps it."""
from __future__ import annotations
from typing import TypeVar
import numpy as np
import tvm.script
from tvm.script import tirx as S

TILES = [max(2, 2**k) for k in range(3)]
n = TypeVar("n")

def doubled(x):
    return x * 2

@S.macro
def put(B, i):
    B[i] = doubled(i) + TILES[-1]

def unused():
    try:
        return np.zeros(3) @ {1, 2}
    except ValueError:
        raise

@tvm.script.ir_module
class Program:
    @S.prim_func
    def main(A: S.Buffer((n,), "int64")):
        for i in range(n):
            put(A, i)
)");
  const ir::Function expected = parse_function(R"(
@T.prim_func
def main(a: T.handle):
    m = T.int64()
    B = T.match_buffer(a, [m], "int64")
    for j in T.serial(m):
        B[j] = j * 2 + 4
)");
  ASSERT_EQ(module.functions.size(), 1U);
  EXPECT_FALSE(ir::first_difference(module.functions[0].function, expected));
  EXPECT_FALSE(ir::first_difference(module, parse_module(ir::to_script(module))));
}

TEST(Script, WhatNeedsPythonSaysSo) {
  const std::string failure = failure_of("import math\n@T.prim_func\ndef main():\n    T.evaluate(math.pi)\n");
  EXPECT_NE(failure.find("'math.pi', which needs Python"), std::string::npos) << failure;
  EXPECT_NE(failure.find("kernel.py:4:5"), std::string::npos) << failure;
}

TEST(Script, EachPrefixOfAScriptIsReadOrRefused) {
  const std::string text =
      "@T.prim_func\ndef f(A: T.Buffer(('n', 0x4), \"int8\")):\n  '''a\\'''' \\\n\n  A[0, 0:4] -= A[1, :] if 1e-3 else "
      "2\n";
  for (size_t length = 0; length < text.size(); ++length) {
    EXPECT_EQ(failure_of(text.substr(0, length)).find("internal"), std::string::npos) << length;
  }
  EXPECT_EQ(failure_of(text), "");
}

}  // namespace
}  // namespace stratir::script
