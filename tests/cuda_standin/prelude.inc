
// As much of CUDA C++ as kernels may use, for the host's compiler. It includes nothing, so that it compiles quickly.
// A function has only the overloads that CUDA's has.

#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __align__(bytes) __attribute__((aligned(bytes)))
#define threadIdx (standin::services->thread_index)
#define blockIdx (standin::services->block_index)
#define blockDim (standin::services->block_size)
#define gridDim (standin::services->grid_size)
#define __syncthreads() standin::services->synchronize(__LINE__)
#define __activemask() standin::services->active_mask(__LINE__)
static constexpr int warpSize = 32;

namespace standin {

static Services* services;

template <class To, class From>
To bits_as(From from) {
  To to{};
  __builtin_memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}

/// Braces fix the order in which the arguments are taken.
template <class... Parameters>
void call(void (*kernel)(Parameters...), void** arguments) {
  struct Call {
    Call(void (*kernel)(Parameters...), Parameters... values) { kernel(values...); }
  };
  Call{kernel, *static_cast<Parameters*>(*arguments++)...};
}

static unsigned lane() { return ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x) % 32; }

template <class T>
T shuffle(unsigned mask, T value, int width, unsigned source, bool stays_in_range) {
  if (width < 1 || width > 32 || (width & (width - 1)) != 0) services->fail(Fault::other, "a shuffle's width is no power of two up to 32", 0);
  return bits_as<T>(services->exchange(mask, bits_as<Bits>(value), stays_in_range ? source : lane()));
}

/// What the sanitizer's handlers are given starts with this.
struct Place {
  const char* file;
  unsigned line;
};

/// An address in shared memory has 32 bits. The others are those of the pointer that it was last made from.
static Bits shared_window;
static void* shared_pointer(unsigned place) { return reinterpret_cast<void*>(shared_window | place); }

/// An instruction of tensor cores. The warp's first lane runs it, while the others wait with their operands.
template <class... Operands>
void matrix_instruction(const char* text, const Operands&... operands) {
  static void** waiting[1024];
  void* own[] = {const_cast<Operands*>(&operands)...};
  void*** const warp = waiting + ((threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x - lane());
  warp[lane()] = own;
  services->exchange(0xffffffff, 0, 0);
  for (int other = 0; other < 32; ++other) {
    if (!warp[other]) services->fail(Fault::other, "a lane is missing from an instruction of tensor cores", 0);
  }
  const char* const fault = lane() == 0 ? services->run_matrix_instruction(text, warp, shared_window) : nullptr;
  if (fault) services->fail(Fault::misaligned_address, fault, 0);
  services->exchange(0xffffffff, 0, 0);
  warp[lane()] = nullptr;
}

}  // namespace standin

inline unsigned long __cvta_generic_to_shared(const void* pointer) {
  standin::shared_window = standin::Bits(pointer) >> 32 << 32;
  return unsigned(standin::Bits(pointer));
}

// The host compiler's sanitizer calls these. What it finds is undefined in CUDA C++ too.
#define STANDIN_HANDLER(name, fault, what)                              \
  extern "C" void __ubsan_handle_##name(void* place, void*, void*) {    \
    standin::services->fail(standin::Fault::fault, what, static_cast<standin::Place*>(place)->line); \
  }
extern "C" void __ubsan_handle_type_mismatch_v1(void* place, void*) {
  standin::services->fail(standin::Fault::misaligned_address, "a misaligned access", static_cast<standin::Place*>(place)->line);
}
extern "C" void __ubsan_handle_out_of_bounds(void* place, void*) {
  standin::services->fail(standin::Fault::illegal_address, "an index outside its array", static_cast<standin::Place*>(place)->line);
}
extern "C" void __ubsan_handle_negate_overflow(void* place, void*) {
  standin::services->fail(standin::Fault::other, "signed overflow", static_cast<standin::Place*>(place)->line);
}
STANDIN_HANDLER(add_overflow, other, "signed overflow")
STANDIN_HANDLER(sub_overflow, other, "signed overflow")
STANDIN_HANDLER(mul_overflow, other, "signed overflow")
STANDIN_HANDLER(divrem_overflow, other, "a division by zero, or one that overflows")

#define STANDIN_PAIR(T, name)                        \
  struct __align__(2 * sizeof(T)) name##2 { T x, y; }; \
  inline name##2 make_##name##2(T x, T y) { return {x, y}; }
#define STANDIN_VECTORS(T, name)                           \
  STANDIN_PAIR(T, name)                                    \
  struct __align__(4 * sizeof(T)) name##4 { T x, y, z, w; }; \
  inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
STANDIN_VECTORS(signed char, char)
STANDIN_VECTORS(unsigned char, uchar)
STANDIN_VECTORS(short, short)
STANDIN_VECTORS(unsigned short, ushort)
STANDIN_VECTORS(int, int)
STANDIN_VECTORS(unsigned, uint)
STANDIN_VECTORS(float, float)
STANDIN_PAIR(long long, longlong)
STANDIN_PAIR(unsigned long long, ulonglong)
STANDIN_PAIR(double, double)

#define STANDIN_MATH1(name) extern "C" double name(double) noexcept; extern "C" float name##f(float) noexcept;
#define STANDIN_MATH2(name) extern "C" double name(double, double) noexcept; extern "C" float name##f(float, float) noexcept;
STANDIN_MATH1(exp) STANDIN_MATH1(exp2) STANDIN_MATH1(exp10) STANDIN_MATH1(expm1) STANDIN_MATH1(log) STANDIN_MATH1(log2)
STANDIN_MATH1(log10) STANDIN_MATH1(log1p) STANDIN_MATH1(sqrt) STANDIN_MATH1(cbrt) STANDIN_MATH1(sin) STANDIN_MATH1(cos)
STANDIN_MATH1(tan) STANDIN_MATH1(asin) STANDIN_MATH1(acos) STANDIN_MATH1(atan) STANDIN_MATH1(sinh) STANDIN_MATH1(cosh)
STANDIN_MATH1(tanh) STANDIN_MATH1(asinh) STANDIN_MATH1(acosh) STANDIN_MATH1(atanh) STANDIN_MATH1(erf) STANDIN_MATH1(erfc)
STANDIN_MATH1(tgamma) STANDIN_MATH1(lgamma) STANDIN_MATH1(floor) STANDIN_MATH1(ceil) STANDIN_MATH1(trunc)
STANDIN_MATH1(round) STANDIN_MATH1(rint) STANDIN_MATH1(nearbyint) STANDIN_MATH1(fabs)
STANDIN_MATH2(atan2) STANDIN_MATH2(pow) STANDIN_MATH2(fmod) STANDIN_MATH2(remainder) STANDIN_MATH2(copysign)
STANDIN_MATH2(hypot) STANDIN_MATH2(nextafter) STANDIN_MATH2(fmin) STANDIN_MATH2(fmax) STANDIN_MATH2(fdim)
extern "C" double fma(double, double, double) noexcept;
extern "C" float fmaf(float, float, float) noexcept;
extern "C" double ldexp(double, int) noexcept;
extern "C" float ldexpf(float, int) noexcept;
extern "C" int printf(const char*, ...);
inline double rsqrt(double x) { return 1 / sqrt(x); }
inline float rsqrtf(float x) { return rsqrt(x); }
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __sinf sinf
#define __cosf cosf
#define __powf powf

#define STANDIN_FLOAT(T)                                     \
  inline bool isnan(T x) { return __builtin_isnan(x); }      \
  inline bool isinf(T x) { return __builtin_isinf(x); }      \
  inline bool isfinite(T x) { return __builtin_isfinite(x); } \
  inline T min(T a, T b) { return fmin(a, b); }              \
  inline T max(T a, T b) { return fmax(a, b); }
STANDIN_FLOAT(float)
STANDIN_FLOAT(double)

inline int abs(int x) { return x < 0 ? -x : x; }
inline long long llabs(long long x) { return x < 0 ? -x : x; }
inline int __clz(int x) { return x == 0 ? 32 : __builtin_clz(x); }
inline int __clzll(long long x) { return x == 0 ? 64 : __builtin_clzll(x); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }

#define STANDIN_BITS(Real, real, Word, word)                                          \
  inline Real __##word##_as_##real(Word x) { return standin::bits_as<Real>(x); }      \
  inline Word __##real##_as_##word(Real x) { return standin::bits_as<Word>(x); }
STANDIN_BITS(float, float, int, int)
STANDIN_BITS(float, float, unsigned, uint)
STANDIN_BITS(double, double, long long, longlong)

inline void __syncwarp(unsigned mask = 0xffffffff) { standin::services->exchange(mask, 0, 0); }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __trap() { standin::services->fail(standin::Fault::other, "a trap", 0); }

#define STANDIN_SHUFFLES(T)                                                                                         \
  inline T __shfl_sync(unsigned mask, T value, int source, int width = 32) {                                        \
    return standin::shuffle(mask, value, width, (standin::lane() & -width) | (source & (width - 1)), true);         \
  }                                                                                                                 \
  inline T __shfl_up_sync(unsigned mask, T value, unsigned delta, int width = 32) {                                 \
    return standin::shuffle(mask, value, width, standin::lane() - delta, (standin::lane() & (width - 1)) >= delta); \
  }                                                                                                                 \
  inline T __shfl_down_sync(unsigned mask, T value, unsigned delta, int width = 32) {                               \
    return standin::shuffle(mask, value, width, standin::lane() + delta,                                            \
                            delta < width - (standin::lane() & (width - 1)));                                       \
  }                                                                                                                 \
  inline T __shfl_xor_sync(unsigned mask, T value, int flips, int width = 32) {                                     \
    const unsigned source = standin::lane() ^ flips;                                                                \
    return standin::shuffle(mask, value, width, source, source <= (standin::lane() | (width - 1)));                 \
  }
STANDIN_SHUFFLES(int)
STANDIN_SHUFFLES(unsigned)
STANDIN_SHUFFLES(long long)
STANDIN_SHUFFLES(unsigned long long)
STANDIN_SHUFFLES(float)
STANDIN_SHUFFLES(double)

// One thread runs at a time, so plain code is atomic.
#define STANDIN_ATOMIC(T, name, result, ...)  \
  inline T name(T* place, __VA_ARGS__) {      \
    const T old = *place;                     \
    *place = result;                          \
    return old;                               \
  }
#define STANDIN_INTEGER(T)                            \
  inline T min(T a, T b) { return a < b ? a : b; }    \
  inline T max(T a, T b) { return a > b ? a : b; }    \
  STANDIN_ATOMIC(T, atomicMin, min(old, x), T x)      \
  STANDIN_ATOMIC(T, atomicMax, max(old, x), T x)      \
  STANDIN_ATOMIC(T, atomicAnd, old & x, T x)          \
  STANDIN_ATOMIC(T, atomicOr, old | x, T x)           \
  STANDIN_ATOMIC(T, atomicXor, old ^ x, T x)
#define STANDIN_WORD(T)                                          \
  STANDIN_INTEGER(T)                                             \
  STANDIN_ATOMIC(T, atomicAdd, standin::Bits(old) + x, T x)      \
  STANDIN_ATOMIC(T, atomicExch, x, T x)                          \
  STANDIN_ATOMIC(T, atomicCAS, old == seen ? x : old, T seen, T x)
STANDIN_WORD(int)
STANDIN_WORD(unsigned)
STANDIN_WORD(unsigned long long)
STANDIN_INTEGER(long long)
STANDIN_ATOMIC(unsigned short, atomicCAS, old == seen ? x : old, unsigned short seen, unsigned short x)
STANDIN_ATOMIC(float, atomicAdd, old + x, float x)
STANDIN_ATOMIC(float, atomicExch, x, float x)
STANDIN_ATOMIC(double, atomicAdd, old + x, double x)

// The includes of cuda_fp16.h and cuda_bf16.h become these.
#define STANDIN_HALF(T, name, is_bfloat)                                                           \
  struct T {                                                                                       \
    unsigned short bits;                                                                           \
    T() = default;                                                                                 \
    T(double x) : bits(standin::services->narrow(x, is_bfloat)) {}                                 \
    operator float() const { return standin::services->widen(bits, is_bfloat); }                   \
  };                                                                                               \
  inline T operator+(T a, T b) { return double(a) + double(b); }                                   \
  inline T operator-(T a, T b) { return double(a) - double(b); }                                   \
  inline T operator*(T a, T b) { return double(a) * double(b); }                                   \
  inline T operator/(T a, T b) { return double(a) / double(b); }                                   \
  inline T operator-(T a) { return -double(a); }                                                   \
  inline T __float2##name(float x) { return x; }                                                   \
  inline T __float2##name##_rn(float x) { return x; }                                              \
  inline T __double2##name(double x) { return x; }                                                 \
  inline float __##name##2float(T x) { return x; }                                                 \
  STANDIN_BITS(T, name, unsigned short, ushort)                                                    \
  STANDIN_BITS(T, name, short, short)                                                              \
  STANDIN_SHUFFLES(T)                                                                              \
  STANDIN_ATOMIC(T, atomicAdd, old + x, T x)
#define STANDIN_FP16 STANDIN_HALF(__half, half, false) using half = __half;
#define STANDIN_BF16 STANDIN_HALF(__nv_bfloat16, bfloat16, true) using nv_bfloat16 = __nv_bfloat16;
