#pragma once
#include <cuda.h>

namespace standin {

/// Work runs at once here, so tests read from a log which stream it went to, and how streams were ordered.
void note(const char* what, CUstream stream);

}  // namespace standin
