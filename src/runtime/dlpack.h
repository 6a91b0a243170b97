#pragma once
#include <cstdint>

/// The part of DLPack's interface that we use. Tests hold it against the real header, and against NumPy.
namespace stratir::runtime::dlpack {

inline constexpr int32_t kDLCPU = 1;
inline constexpr int32_t kDLCUDA = 2;
inline constexpr int32_t kDLCUDAHost = 3;
inline constexpr int32_t kDLOpenCL = 4;
inline constexpr int32_t kDLVulkan = 7;
inline constexpr int32_t kDLMetal = 8;
inline constexpr int32_t kDLROCM = 10;
inline constexpr int32_t kDLExtDev = 12;
inline constexpr int32_t kDLCUDAManaged = 13;
inline constexpr int32_t kDLWebGPU = 15;

inline constexpr uint8_t kDLInt = 0;
inline constexpr uint8_t kDLUInt = 1;
inline constexpr uint8_t kDLFloat = 2;
inline constexpr uint8_t kDLBfloat = 4;
inline constexpr uint8_t kDLBool = 6;

inline constexpr uint64_t DLPACK_FLAG_BITMASK_READ_ONLY = 1;

struct DLDevice {
  int32_t device_type;
  int32_t device_id;
};

struct DLDataType {
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
};

struct DLTensor {
  void* data;
  DLDevice device;
  int32_t ndim;
  DLDataType dtype;
  int64_t* shape;
  int64_t* strides;
  uint64_t byte_offset;
};

struct DLManagedTensor {
  DLTensor dl_tensor;
  void* manager_ctx;
  void (*deleter)(DLManagedTensor*);
};

struct DLPackVersion {
  uint32_t major;
  uint32_t minor;
};

struct DLManagedTensorVersioned {
  DLPackVersion version;
  void* manager_ctx;
  void (*deleter)(DLManagedTensorVersioned*);
  uint64_t flags;
  DLTensor dl_tensor;
};

struct DLPackExchangeAPIHeader {
  DLPackVersion version;
  DLPackExchangeAPIHeader* prev_api;
};

/// What a library's tensor type offers to callers in C. The functions give 0, or else set Python's error.
struct DLPackExchangeAPI {
  DLPackExchangeAPIHeader header;
  void* unused_functions[3];
  int (*dltensor_from_py_object_no_sync)(void* object, DLTensor* out);  ///< May be null.
  int (*current_work_stream)(int32_t device_type, int32_t device_id, void** out);
};

}  // namespace stratir::runtime::dlpack
