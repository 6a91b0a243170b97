#include "matrices.h"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstdio>
#include <cstring>
#include <string>
#include <vector>

#include "support/numbers.h"

namespace standin {
namespace {

/// The parts of the instruction's name, and the numbers in each of its operands.
struct Instruction {
  std::vector<std::string> words{1};
  std::vector<std::vector<int>> lists;

  explicit Instruction(const char* text) {
    for (; *text != ' '; ++text) *text == '.' ? static_cast<void>(words.emplace_back()) : words.back().push_back(*text);
    for (; *text != 0; ++text) {
      if (*text == '{' || *text == '[') lists.emplace_back();
      if (*text == '%') lists.back().push_back(std::stoi(text + 1));
    }
  }
  [[nodiscard]] bool has(const char* word) const { return std::find(words.begin(), words.end(), word) != words.end(); }
};

int bytes_of(const std::string& type) { return std::stoi(type.substr(type.find_first_of("0123456789"))) / 8; }

/// Where element `i` of a lane's list of registers is.
char* element(void* const* operands, const std::vector<int>& list, int bytes, int i) {
  const int per_register = std::max(1, 4 / bytes);
  return static_cast<char*>(operands[list.at(i / per_register)]) + ptrdiff_t{i % per_register} * bytes;
}

double read(const char* place, const std::string& type) {
  uint64_t bits = 0;
  std::memcpy(&bits, place, bytes_of(type));
  if (type == "f16") return stratir::float16_value(bits);
  if (type == "bf16") return stratir::bfloat16_value(bits);
  if (type == "f64") return std::bit_cast<double>(bits);
  if (type == "f32" || type == "tf32")
    return std::bit_cast<float>(static_cast<uint32_t>(type == "f32" ? bits : bits >> 13 << 13));
  return type == "s8" ? static_cast<int8_t>(bits) : static_cast<int32_t>(bits);
}

void write(char* place, const std::string& type, double value, bool saturates) {
  auto bits = std::bit_cast<uint64_t>(value);
  if (type == "f16") bits = stratir::float16_bits(value);
  if (type == "f32") bits = std::bit_cast<uint32_t>(static_cast<float>(value));
  if (type == "s32") bits = static_cast<int64_t>(saturates ? std::clamp<double>(value, INT32_MIN, INT32_MAX) : value);
  std::memcpy(place, &bits, bytes_of(type));
}

const char* multiply(const Instruction& mma, void** const* operands) {
  int m = 0, n = 0, k = 0;
  if (std::sscanf(mma.words[3].c_str(), "m%dn%dk%d", &m, &n, &k) != 3 || !mma.has("row") || mma.lists.size() != 4)
    return "an unknown mma";
  const std::string* const types = &mma.words.back() - 3;
  const int bytes = bytes_of(types[1]), run = std::max(1, 4 / bytes);
  double a[16][32], b[32][8];
  for (int lane = 0; lane < 32; ++lane) {
    const int group = lane >> 2, member = lane % 4;
    for (int i = 0; i < m * k / 32; ++i) {
      const bool is_lower = i / run % 2 == 1, is_right = i >= 2 * run;
      a[group + (is_lower ? 8 : 0)][member * run + i % run + (is_right ? k / 2 : 0)] =
          read(element(operands[lane], mma.lists[1], bytes, i), types[1]);
    }
    for (int i = 0; i < k * n / 32; ++i)
      b[member * run + i % run + (i >= run ? k / 2 : 0)][group] =
          read(element(operands[lane], mma.lists[2], bytes, i), types[2]);
  }
  for (int lane = 0; lane < 32; ++lane) {
    for (int i = 0; i < m * n / 32; ++i) {
      double sum = read(element(operands[lane], mma.lists[3], bytes_of(types[3]), i), types[3]);
      for (int step = 0; step < k; ++step)
        sum += a[(lane >> 2) + (i >= 2 ? 8 : 0)][step] * b[step][lane % 4 * 2 + (i & 1)];
      write(element(operands[lane], mma.lists[0], bytes_of(types[0]), i), types[0], sum, mma.has("satfinite"));
    }
  }
  return nullptr;
}

const char* load(const Instruction& ldmatrix, void** const* operands, Bits shared_window) {
  for (size_t matrix = 0; matrix < ldmatrix.lists[0].size(); ++matrix) {
    uint16_t rows[8][8];
    for (size_t row = 0; row < 8; ++row) {
      const unsigned address = *static_cast<unsigned*>(operands[matrix * 8 + row][ldmatrix.lists[1][0]]);
      if (address % 16 != 0) return "a row of ldmatrix is not aligned to 16 bytes";
      std::memcpy(rows[row], reinterpret_cast<void*>(shared_window | address), 16);
    }
    for (int lane = 0; lane < 32; ++lane) {
      const auto at = [&](int column) -> unsigned {
        return ldmatrix.has("trans") ? rows[column][lane >> 2] : rows[lane >> 2][column];
      };
      *static_cast<unsigned*>(operands[lane][ldmatrix.lists[0][matrix]]) = at(lane % 4 * 2) | at(lane % 4 * 2 + 1)
                                                                                                  << 16;
    }
  }
  return nullptr;
}

}  // namespace

const char* run_matrix_instruction(const char* text, void** const* operands, Bits shared_window) {
  const Instruction instruction(text);
  return instruction.words[0] == "mma" ? multiply(instruction, operands) : load(instruction, operands, shared_window);
}

}  // namespace standin
