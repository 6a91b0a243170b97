#include <gtest/gtest.h>

#include <cmath>

#include "support/error.h"
#include "support/numbers.h"
#include "support/value.h"

namespace stratir {
namespace {

TEST(Error, ShowsTheLineWithMarksAndHelp) {
  const Ref<Source> source(new Source("blur.py", "a = 1\n  tile = 2\n", 13));
  const Error error = Error(Span{source, 8, 12}, "too big").label("this one").help("shrink it");
  EXPECT_STREQ(error.what(),
               "too big\n"
               "  blur.py:14:3\n"
               "    14 |   tile = 2\n"
               "       |   ^^^^ this one\n"
               "  help: shrink it");
}

TEST(Numbers, EveryHalfSurvivesARoundTrip) {
  for (uint32_t pattern = 0; pattern < 0x10000; ++pattern) {
    const auto bits = static_cast<uint16_t>(pattern);
    if (!std::isnan(float16_value(bits))) {
      ASSERT_EQ(float16_bits(float16_value(bits)), bits);
    }
    if (!std::isnan(bfloat16_value(bits))) {
      ASSERT_EQ(bfloat16_bits(bfloat16_value(bits)), bits);
    }
  }
}

TEST(Numbers, HalvesRoundToEvenAndOverflowToInfinity) {
  EXPECT_EQ(round_to(dtypes::f16, 2049), 2048);
  EXPECT_EQ(round_to(dtypes::f16, 2051), 2052);
  EXPECT_EQ(round_to(dtypes::f16, 65519), 65504);
  EXPECT_EQ(round_to(dtypes::f16, 65520), INFINITY);
  EXPECT_EQ(round_to(dtypes::bf16, 257), 256);
  EXPECT_TRUE(std::isnan(round_to(dtypes::bf16, NAN)));
}

TEST(Value, PrintsAsPythonWithSortedKeys) {
  Dict dict;
  dict.set("b", std::vector<Value>{1, 2.0, "x\"\n"});
  dict.set("a", true);
  EXPECT_EQ(cat(Value(dict)), R"({"a": True, "b": [1, 2.0, "x\"\n"]})");
}

}  // namespace
}  // namespace stratir
