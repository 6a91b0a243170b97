// Any small number serves as a stream, and 0 is the default one.
#include "streams.h"

#include <cstdint>
#include <mutex>
#include <string>
#include <utility>

#include "support/text.h"

struct CUevent_st {
  CUstream recorded_on = nullptr;
};

namespace {

struct Streams {
  std::mutex lock;
  bool is_logging = false;
  std::string log;
  CUstream captured = nullptr;
};

// Never destroyed, since callers use the driver as late as the process's exit.
Streams& streams = *new Streams;

}  // namespace

void standin::note(const char* what, CUstream stream) {
  const std::lock_guard held(streams.lock);
  if (streams.is_logging) stratir::append(streams.log, what, " on ", reinterpret_cast<intptr_t>(stream), "\n");
}

/// Gives the lines since the last call. The first call starts the log.
extern "C" const char* standin_take_log() {
  thread_local std::string taken;
  const std::lock_guard held(streams.lock);
  streams.is_logging = true;
  taken = std::exchange(streams.log, {});
  return taken.c_str();
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  streams.captured = stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  *status = stream && stream == streams.captured ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
  return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
  event->recorded_on = stream;
  return CUDA_SUCCESS;
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned /*flags*/) {
  standin::note(stratir::cat("wait for ", reinterpret_cast<intptr_t>(event->recorded_on)).c_str(), stream);
  return CUDA_SUCCESS;
}

CUresult cuEventSynchronize(CUevent event) {
  standin::note("wait for an event", event->recorded_on);
  return CUDA_SUCCESS;
}

/// The stand-in keeps no time.
CUresult cuEventElapsedTime(float* milliseconds, CUevent /*start*/, CUevent /*end*/) {
  *milliseconds = 0;
  return CUDA_SUCCESS;
}
