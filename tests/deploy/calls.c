// Calls the sample module through the C runtime, rightly and wrongly, and prints each message.
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <stratir/runtime.h>
#include <string.h>

#define CHECK(condition) \
  if (!(condition)) fprintf(stderr, "line %d: %s\n", __LINE__, stratir_last_error()), exit(1)
#define REFUSED(call)  \
  CHECK((call) == -1); \
  puts(stratir_last_error())

static StratirModule* module;

static DLTensor vector(void* data, uint8_t code, int64_t* length) {
  return (DLTensor){.data = data, .device = {kDLCPU, 0}, .ndim = 1, .dtype = {code, 32, 1}, .shape = length};
}

static void* call_often(void* own_name) {
  for (int round = 0; round < 30; ++round) {
    float x[] = {-1, 0, 1, (float)round}, y[] = {1, 1, 1, 1};
    int64_t lengths[] = {3, 4};
    DLTensor X = vector(x, kDLFloat, &lengths[0]), Y = vector(y, kDLFloat, &lengths[1]);
    X.byte_offset = sizeof(float);
    const StratirValue arguments[] = {stratir_tensor(&X), stratir_tensor(&Y), stratir_float(4), stratir_int(3)};
    CHECK(stratir_call(module, own_name, arguments, 4, NULL) == -1);
    CHECK(stratir_call(module, NULL, arguments, 4, NULL) == 0);
    CHECK(y[0] == 1 && y[1] == 1 + 4 * round && y[2] == 5 && y[3] == 1);
    CHECK(strstr(stratir_last_error(), own_name));
  }
  return NULL;
}

static void keep_a_buffer_on_the_device(void) {
  int32_t a[8] = {0, 1, 2, 3, 4, 5, 6, 7};
  int64_t length = 8;
  const DLTensor A = vector(a, kDLInt, &length);
  StratirBuffer* buffer;
  CHECK(stratir_upload(module, &A, &buffer) == 0);
  StratirValue argument = stratir_buffer(buffer), result = stratir_int(1);
  for (int i = 0; i < 3; ++i) CHECK(stratir_call(module, "mirror", &argument, 1, &result) == 0);
  CHECK(a[0] == 0 && result.kind == STRATIR_NONE);
  CHECK(stratir_download(buffer, &A) == 0);
  CHECK(a[0] == 7 && a[7] == 0);
  length = 7;
  REFUSED(stratir_download(buffer, &A));
  stratir_free_buffer(buffer);
}

static void make_mistakes(const char* path) {
  int32_t a[8];
  int64_t length = 7;
  DLTensor A = vector(a, kDLInt, &length);
  StratirValue argument = stratir_tensor(&A);
  REFUSED(stratir_call(module, "mirror", &argument, 1, NULL));
  length = -8;
  REFUSED(stratir_call(module, "mirror", &argument, 1, NULL));
  length = 8;
  A.dtype.bits = 24;
  REFUSED(stratir_call(module, "mirror", &argument, 1, NULL));
  A.data = NULL;
  REFUSED(stratir_call(module, "mirror", &argument, 1, NULL));
  argument.kind = 99;
  REFUSED(stratir_call(module, "mirror", &argument, 1, NULL));
  REFUSED(stratir_call(module, "mirror", NULL, 1, NULL));
  REFUSED(stratir_call(NULL, "mirror", &argument, 1, NULL));
  StratirModule* other = module;
  REFUSED(stratir_load(path, 99, &other));
  REFUSED(stratir_load(NULL, STRATIR_ANY_DEVICE, &other));
  REFUSED(stratir_load_bytes("\x89STRATIR", 8, STRATIR_ANY_DEVICE, &other));
  CHECK(other == NULL);
}

int main(int count, char** words) {
  static char bytes[1 << 20];
  FILE* file = fopen(words[count - 1], "rb");
  CHECK(stratir_load_bytes(bytes, fread(bytes, 1, sizeof bytes, file), 0, &module) == 0);
  fclose(file);
  memset(bytes, 0, sizeof bytes);
  CHECK(strcmp(stratir_function_name(module, 1), "mirror") == 0 && !stratir_function_name(module, 2));

  char* names[] = {"first", "second", "third", "fourth"};
  pthread_t threads[4];
  for (int i = 0; i < 4; ++i) pthread_create(&threads[i], NULL, call_often, names[i]);
  for (int i = 0; i < 4; ++i) pthread_join(threads[i], NULL);
  keep_a_buffer_on_the_device();
  make_mistakes(words[count - 1]);
  stratir_free_module(module);
  return 0;
}
