#include "runtime/system/sha256.h"

#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

namespace stratir::runtime {
namespace {

using State = std::array<uint32_t, 8>;
constexpr size_t block_bytes = 64;

/// The standard defines both tables as the first 32 bits of the fractions of roots of the first primes.
struct Constants {
  State initial{};
  std::array<uint32_t, 64> rounds{};

  Constants() {
    const auto fraction = [](double root) { return static_cast<uint32_t>((root - std::floor(root)) * 0x1p32); };
    size_t found = 0;
    for (int number = 2; found < rounds.size(); ++number) {
      int divisor = 2;
      while (number % divisor != 0) ++divisor;
      if (divisor != number) continue;
      if (found < initial.size()) initial[found] = fraction(std::sqrt(number));
      rounds[found++] = fraction(std::cbrt(number));
    }
  }
};

const Constants constants;

void absorb(State& state, const char* block) {
  using std::rotr;
  uint32_t w[64] = {};
  for (size_t i = 0; i < block_bytes; ++i) w[i / 4] = w[i / 4] << 8 | static_cast<uint8_t>(block[i]);
  for (size_t i = 16; i < 64; ++i) {
    w[i] = w[i - 16] + (rotr(w[i - 15], 7) ^ rotr(w[i - 15], 18) ^ w[i - 15] >> 3) + w[i - 7] +
           (rotr(w[i - 2], 17) ^ rotr(w[i - 2], 19) ^ w[i - 2] >> 10);
  }
  State next = state;
  for (size_t i = 0; i < 64; ++i) {
    const auto [a, b, c, d, e, f, g, h] = next;
    const uint32_t first =
        h + (rotr(e, 6) ^ rotr(e, 11) ^ rotr(e, 25)) + ((e & f) ^ (~e & g)) + constants.rounds[i] + w[i];
    const uint32_t second = (rotr(a, 2) ^ rotr(a, 13) ^ rotr(a, 22)) + ((a & b) ^ (a & c) ^ (b & c));
    next = {first + second, a, b, c, d + first, e, f, g};
  }
  for (size_t i = 0; i < state.size(); ++i) state[i] += next[i];
}

}  // namespace

std::string sha256(std::string_view bytes) {
  State state = constants.initial;
  const uint64_t bits = bytes.size() * 8;
  for (; bytes.size() >= block_bytes; bytes.remove_prefix(block_bytes)) absorb(state, bytes.data());
  std::string tail(bytes);
  tail += '\x80';
  while (tail.size() % block_bytes != block_bytes - 8) tail += '\0';
  for (int shift = 56; shift >= 0; shift -= 8) tail += static_cast<char>(bits >> shift);
  for (size_t at = 0; at < tail.size(); at += block_bytes) absorb(state, tail.data() + at);

  std::string digits;
  for (const uint32_t word : state) {
    for (int shift = 28; shift >= 0; shift -= 4) digits += "0123456789abcdef"[word >> shift & 15];
  }
  return digits;
}

}  // namespace stratir::runtime
