/* A plugin in plain C. It adds the op SquaredRelu, and a pass that finds that in compiled graphs.
 *
 *   cc -shared -fPIC -I PREFIX/include squared_relu.c -o squared_relu.so */
#include <spool/plugin/abi.h>

#include <stdio.h>
#include <string.h>

static int Shape(void* data, const SpoolCall* call, SpoolError* error) {
  (void)data;
  /* The output already has the dtype and shape of the input. */
  if (call->inputs[0]->dtype >= SPOOL_F16) return SPOOL_OK;
  snprintf(error->message, sizeof(error->message), "needs a floating tensor");
  return SPOOL_INVALID_ARGUMENT;
}

static int Kernel(void* data, const SpoolCall* call, SpoolError* error) {
  const SpoolArray* in = call->inputs[0];
  (void)data, (void)error;
  if (in->dtype == SPOOL_F32) {
    const float* x = in->data;
    float* y = call->outputs[0]->data;
    for (int64_t i = 0; i < in->size; ++i) y[i] = x[i] <= 0 ? 0 : x[i] * x[i];
  } else {
    const double* x = in->data;
    double* y = call->outputs[0]->data;
    for (int64_t i = 0; i < in->size; ++i) y[i] = x[i] <= 0 ? 0 : x[i] * x[i];
  }
  return SPOOL_OK;
}

/* `b` is SPOOL_NO_VALUE for an op with one input. */
static SpoolValue Apply(SpoolBuilder* builder, const char* op, SpoolValue a, SpoolValue b) {
  const SpoolValue inputs[] = {a, b};
  const SpoolNode node = {.struct_size = sizeof(node), .op = op, .inputs = inputs, .num_inputs = b < 0 ? 1 : 2};
  return builder->apply(builder, &node);
}

/* It is made of other ops, so Spool can differentiate, batch and compile it in turn. */
static int Gradient(void* data, const SpoolGradientCall* call, SpoolError* error) {
  SpoolBuilder* builder = call->builder;
  const SpoolValue two = builder->number(builder, 2, builder->describe(builder, call->inputs[0])->dtype);
  const SpoolValue slope = Apply(builder, "Mul", Apply(builder, "Relu", call->inputs[0], SPOOL_NO_VALUE), two);
  (void)data, (void)error;
  /* Unlike Mul, this gives 0 for 0 times infinity. */
  call->results[0] = Apply(builder, "ChainProduct", call->cotangents[0], slope);
  return SPOOL_OK;
}

static int FindSquaredRelus(void* state, SpoolGraph* graph, SpoolError* error) {
  SpoolBuilder* builder = graph->builder;
  (void)state, (void)error;
  for (int64_t i = 0; i < graph->num_nodes; ++i) {
    const SpoolNode* square = graph->nodes[i];
    const SpoolNode* relu = strcmp(square->op, "Square") == 0 ? graph->maker(graph, square->inputs[0]) : NULL;
    if (!relu || strcmp(relu->op, "Relu") != 0 || builder->describe(builder, relu->inputs[0])->dtype < SPOOL_F16)
      continue;
    graph->replace(graph, square->outputs[0], Apply(builder, "SquaredRelu", relu->inputs[0], SPOOL_NO_VALUE));
  }
  return SPOOL_OK;
}

static const SpoolOp kOp = {.struct_size = sizeof(kOp),
                            .name = "SquaredRelu",
                            .num_inputs = 1,
                            .num_outputs = 1,
                            .shape = Shape,
                            .kernel = Kernel,
                            .gradient = Gradient,
                            .elementwise = 1};
static const SpoolPass kPass = {
    .struct_size = sizeof(kPass), .name = "find_squared_relus", .device_type = "cpu", .run = FindSquaredRelus};
static const SpoolOp* const kOps[] = {&kOp};
static const SpoolPass* const kPasses[] = {&kPass};

const SpoolPlugin spool_plugin = {.struct_size = sizeof(spool_plugin),
                                  .abi_version = SPOOL_ABI_VERSION,
                                  .name = "squared_relu",
                                  .ops = kOps,
                                  .num_ops = 1,
                                  .passes = kPasses,
                                  .num_passes = 1};
