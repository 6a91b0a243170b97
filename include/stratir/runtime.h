// Loads the modules that Stratir saves, and calls them. Link with -lstratir_runtime.
//
// A function that can fail gives 0 on success, or else -1 and a message for `stratir_last_error`.
// Any number of threads may use one module at the same time.
#ifndef STRATIR_RUNTIME_H
#define STRATIR_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

// Any version of DLPack's header serves. One that is not at <dlpack/dlpack.h> must be included before this file.
#if !defined(DLPACK_DLPACK_H_) && defined(__has_include)
#if __has_include(<dlpack/dlpack.h>)
#include <dlpack/dlpack.h>
#endif
#endif

#ifndef DLPACK_DLPACK_H_
typedef enum { kDLCPU = 1, kDLCUDA = 2 } DLDeviceType;
typedef enum { kDLInt = 0, kDLUInt = 1, kDLFloat = 2, kDLBfloat = 4, kDLBool = 6 } DLDataTypeCode;

typedef struct {
  DLDeviceType device_type;
  int32_t device_id;
} DLDevice;

typedef struct {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} DLDataType;

typedef struct {
  void* data;
  DLDevice device;
  int32_t ndim;
  DLDataType dtype;
  int64_t* shape;
  int64_t* strides;
  uint64_t byte_offset;
} DLTensor;
#endif

#define STRATIR_API __attribute__((visibility("default")))

#ifdef __cplusplus
extern "C" {
#endif

typedef struct StratirModule StratirModule;
/// An array that stays on a module's device from call to call.
typedef struct StratirBuffer StratirBuffer;

enum { STRATIR_NONE, STRATIR_INT, STRATIR_UINT, STRATIR_FLOAT, STRATIR_TENSOR, STRATIR_BUFFER };

/// An argument or a result. A bool is an integer.
typedef struct {
  int32_t kind;
  union {
    int64_t integer;
    uint64_t unsigned_integer;
    double real;
    const DLTensor* tensor;  ///< In the host's memory, or in CUDA's.
    const StratirBuffer* buffer;
  } as;
} StratirValue;

/// For `device`: a call runs where its tensors are, or else on the first device of the module's kind.
enum { STRATIR_ANY_DEVICE = -1 };

/// `device` counts among those of the module's kind. On failure `*module` is null.
STRATIR_API int stratir_load(const char* path, int device, StratirModule** module);
/// The same for a file's contents, which need not outlast the call.
STRATIR_API int stratir_load_bytes(const void* bytes, size_t size, int device, StratirModule** module);
/// No call may be in progress. Takes null too.
STRATIR_API void stratir_free_module(StratirModule* module);

/// The name of the function at `index`, or null past the last. It lasts as long as the module.
STRATIR_API const char* stratir_function_name(const StratirModule* module, size_t index);

/// A null `function` stands for "main", or for the only one. `result` may be null. All arguments are checked before
/// anything runs, and tensors hold their results on return.
STRATIR_API int stratir_call(const StratirModule* module, const char* function, const StratirValue* arguments,
                             size_t count, StratirValue* result);

/// Copies a contiguous tensor into a new buffer on the module's device. On failure `*buffer` is null.
STRATIR_API int stratir_upload(const StratirModule* module, const DLTensor* tensor, StratirBuffer** buffer);
/// Copies a buffer into a contiguous tensor of the same shape and dtype.
STRATIR_API int stratir_download(const StratirBuffer* buffer, const DLTensor* tensor);
/// Takes null too.
STRATIR_API void stratir_free_buffer(StratirBuffer* buffer);

/// The message of this thread's latest failure. It lasts until the thread's next one.
STRATIR_API const char* stratir_last_error(void);

static inline StratirValue stratir_int(int64_t number) {
  StratirValue value = {STRATIR_INT, {number}};
  return value;
}

static inline StratirValue stratir_uint(uint64_t number) {
  StratirValue value = {STRATIR_UINT, {0}};
  value.as.unsigned_integer = number;
  return value;
}

static inline StratirValue stratir_float(double number) {
  StratirValue value = {STRATIR_FLOAT, {0}};
  value.as.real = number;
  return value;
}

static inline StratirValue stratir_tensor(const DLTensor* tensor) {
  StratirValue value = {STRATIR_TENSOR, {0}};
  value.as.tensor = tensor;
  return value;
}

static inline StratirValue stratir_buffer(const StratirBuffer* buffer) {
  StratirValue value = {STRATIR_BUFFER, {0}};
  value.as.buffer = buffer;
  return value;
}

#ifdef __cplusplus
}
#endif

#endif
