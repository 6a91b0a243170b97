// Calls a saved module from C, with no Python and no compiler at run time: ./main saxpy.stratir
#include <stdio.h>
#include <stratir/runtime.h>

static int fail(void) {
  fprintf(stderr, "%s\n", stratir_last_error());
  return 1;
}

int main(int count, char** words) {
  StratirModule* module;
  if (stratir_load(count > 1 ? words[1] : "saxpy.stratir", STRATIR_ANY_DEVICE, &module) != 0) return fail();

  float x[] = {1, 2, 3, 4};
  float y[] = {10, 20, 30, 40};
  int64_t shape[] = {4};
  const DLTensor X = {.data = x, .device = {kDLCPU, 0}, .ndim = 1, .dtype = {kDLFloat, 32, 1}, .shape = shape};
  const DLTensor Y = {.data = y, .device = {kDLCPU, 0}, .ndim = 1, .dtype = {kDLFloat, 32, 1}, .shape = shape};
  const StratirValue arguments[] = {stratir_float(0.5), stratir_tensor(&X), stratir_tensor(&Y)};
  const int status = stratir_call(module, "saxpy", arguments, 3, NULL);
  stratir_free_module(module);
  if (status != 0) return fail();

  printf("%g %g %g %g\n", y[0], y[1], y[2], y[3]);
  return 0;
}
