/* A plugin from a time when the structs were shorter. It declares them itself, so that they cannot grow, and puts
 * bytes after each that must not be read. */
#include <stddef.h>
#include <stdint.h>

typedef struct {
  size_t struct_size;
  int64_t dtype, rank, shape[16], size;
  double* data;
} Array;

typedef struct {
  size_t struct_size;
  const Array* const* inputs;
  Array* const* outputs;
} Call;

typedef struct {
  size_t struct_size;
  const char* name;
  void* data;
  int64_t num_inputs, num_outputs;
  int (*shape)(void*, const Call*, void*);
  int (*kernel)(void*, const Call*, void*);
} Op;

typedef struct {
  size_t struct_size;
  int64_t abi_version;
  const char* name;
  const Op* const* ops;
  int64_t num_ops;
} Plugin;

static int Shape(void* data, const Call* call, void* error) {
  (void)data, (void)error;
  return call->inputs[0]->dtype == 7 ? 0 : 3;
}

static int Kernel(void* data, const Call* call, void* error) {
  const Array* x = call->inputs[0];
  (void)data, (void)error;
  for (int64_t i = 0; i < x->size; ++i) call->outputs[0]->data[i] = x->data[x->size - 1 - i];
  return 0;
}

static const struct {
  Op op;
  int64_t after[4];
} kOp = {{sizeof(Op), "Backwards", NULL, 1, 1, Shape, Kernel}, {-1, -1, -1, -1}};
static const Op* const kOps[] = {&kOp.op};

const struct {
  Plugin plugin;
  int64_t after[4];
} spool_plugin = {{sizeof(Plugin), 1, "older", kOps, 1}, {-1, -1, -1, -1}};
