/* What a plugin is built against. It is C99, and a plugin links nothing of Spool's.
 *
 * A plugin exports one constant, `spool_plugin`. examples/plugin/squared_relu.c is a whole one.
 *
 * Each struct starts with its own size, which whoever fills it in sets to its sizeof. Later versions only add fields at
 * the end, and Spool takes those that an older plugin lacks as zero. For the same reason, a list holds pointers.
 *
 * Any callback may be called from several threads at once. What it is given lasts until it returns. */
#ifndef SPOOL_PLUGIN_ABI_H_
#define SPOOL_PLUGIN_ABI_H_

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* NOLINTBEGIN(readability-identifier-naming) */

#define SPOOL_ABI_VERSION 1
#define SPOOL_MAX_RANK 16

/* Errors. A callback returns SPOOL_OK, or else the number of an absl::StatusCode, and says why in its SpoolError. */

enum {
  SPOOL_OK = 0,
  SPOOL_UNKNOWN = 2,
  SPOOL_INVALID_ARGUMENT = 3,
  SPOOL_NOT_FOUND = 5,
  SPOOL_ALREADY_EXISTS = 6,
  SPOOL_PERMISSION_DENIED = 7,
  SPOOL_RESOURCE_EXHAUSTED = 8,
  SPOOL_FAILED_PRECONDITION = 9,
  SPOOL_UNIMPLEMENTED = 12,
  SPOOL_UNAVAILABLE = 14,
  SPOOL_DATA_LOSS = 15
};

typedef struct SpoolError {
  size_t struct_size;
  char message[1024];
} SpoolError;

/* Values. */

enum {
  SPOOL_BOOL,
  SPOOL_U8,
  SPOOL_I32,
  SPOOL_I64,
  SPOOL_F16,
  SPOOL_BF16,
  SPOOL_F32,
  SPOOL_F64,
  SPOOL_I8,
  SPOOL_C64,
  SPOOL_C128
};

typedef struct SpoolArray {
  size_t struct_size;
  int64_t dtype;
  int64_t rank;
  int64_t shape[SPOOL_MAX_RANK];
  /* The product of the shape. */
  int64_t size;
  /* In a kernel, the elements in row-major order with no gaps. Elsewhere it is null. */
  void* data;
} SpoolArray;

enum {
  SPOOL_ATTRIBUTE_BOOL,     /* In `integer`. */
  SPOOL_ATTRIBUTE_INTEGER,  /* In `integer`. */
  SPOOL_ATTRIBUTE_NUMBER,   /* In `number`. */
  SPOOL_ATTRIBUTE_DTYPE,    /* In `integer`. */
  SPOOL_ATTRIBUTE_INTEGERS, /* At most SPOOL_MAX_RANK, in `integers` and `num_integers`. */
  SPOOL_ATTRIBUTE_TEXT,     /* In `text`. */
  SPOOL_ATTRIBUTE_OPAQUE    /* Something that a plugin cannot read, such as a function. */
};

typedef struct SpoolAttribute {
  size_t struct_size;
  const char* name;
  int64_t type;
  int64_t integer;
  double number;
  const int64_t* integers;
  int64_t num_integers;
  const char* text;
} SpoolAttribute;

/* A tensor in a gradient, or a value in a graph. It means nothing outside the callback. */
typedef int64_t SpoolValue;
#define SPOOL_NO_VALUE ((SpoolValue)-1)

/* One use of an op: of a primitive, as a printed graph names them, or of a plugin's. */
typedef struct SpoolNode {
  size_t struct_size;
  const char* op;
  const SpoolValue* inputs;
  int64_t num_inputs;
  SpoolValue* outputs;
  int64_t num_outputs;
  const SpoolAttribute* const* attributes;
  int64_t num_attributes;
} SpoolNode;

/* Computes new values from others. After a failure, it gives SPOOL_NO_VALUE, and the callback fails with that cause
 * whatever it returns. So there is no need to check each step. */
typedef struct SpoolBuilder SpoolBuilder;
struct SpoolBuilder {
  size_t struct_size;
  /* Fills in the outputs of `node`, and gives the first. If it has none, the op must have one result. A primitive does
   * not promote dtypes. */
  SpoolValue (*apply)(SpoolBuilder* self, const SpoolNode* node);
  /* A scalar. */
  SpoolValue (*number)(SpoolBuilder* self, double number, int64_t dtype);
  /* The dtype and shape. Never null. */
  const SpoolArray* (*describe)(SpoolBuilder* self, SpoolValue value);
};

/* Ops. */

typedef struct SpoolCall {
  size_t struct_size;
  const SpoolArray* const* inputs;
  SpoolArray* const* outputs;
  /* In the order that the op declares them. */
  const SpoolAttribute* const* attributes;
} SpoolCall;

typedef struct SpoolGradientCall {
  size_t struct_size;
  SpoolBuilder* builder;
  const SpoolValue* inputs;
  const SpoolValue* outputs;
  /* One for each output. */
  const SpoolValue* cotangents;
  const SpoolAttribute* const* attributes;
  /* To be filled in, with the cotangent of each input. SPOOL_NO_VALUE stands for zero. Broadcasting is undone later. */
  SpoolValue* results;
} SpoolGradientCall;

typedef struct SpoolOp {
  size_t struct_size;
  /* Letters, digits and underscores. */
  const char* name;
  /* Passed to each callback. */
  void* data;
  int64_t num_inputs;
  int64_t num_outputs;
  /* Required. Checks the inputs, and sets the dtype, rank and shape of each output, which start as those of input 0. */
  int (*shape)(void* data, const SpoolCall* call, SpoolError* error);
  /* Required. Computes the outputs on the CPU. It sees f16 and bf16 as f32, and is not called if all are empty. */
  int (*kernel)(void* data, const SpoolCall* call, SpoolError* error);
  /* Without it, a derivative through the op is an error. With it, there are both modes and every order. */
  int (*gradient)(void* data, const SpoolGradientCall* call, SpoolError* error);
  /* If not 0, each element of the one output depends only on the inputs' elements at that place. The inputs are then
   * broadcast for the shape rule and the kernel, and Vmap calls the kernel once, and not once for each example. */
  int64_t elementwise;
  /* At most 6, of which only the name and type are read. Every use of the op must set them all. */
  const SpoolAttribute* const* attributes;
  int64_t num_attributes;
} SpoolOp;

/* Graph passes. */

/* The nodes as they were when the pass began, in the order that they run. */
typedef struct SpoolGraph SpoolGraph;
struct SpoolGraph {
  size_t struct_size;
  SpoolBuilder* builder;
  const SpoolNode* const* nodes;
  int64_t num_nodes;
  /* The node that makes `value`, or null for an input, a constant, a variable or a new value. */
  const SpoolNode* (*maker)(SpoolGraph* self, SpoolValue value);
  /* The nodes above, and the graph's results, take `with` in place of `value`. It must have the same dtype and shape,
   * and need nothing that is made after `value` is first used. */
  void (*replace)(SpoolGraph* self, SpoolValue value, SpoolValue with);
};

typedef struct SpoolPass {
  size_t struct_size;
  const char* name;
  /* It runs on graphs that are compiled for devices of this type, such as "cpu" or "cuda". */
  const char* device_type;
  void* data;
  /* Required. `state` is what `create` made, or else `data`. */
  int (*run)(void* state, SpoolGraph* graph, SpoolError* error);
  /* Called before and after each run. `destroy` is not called if `create` fails. */
  int (*create)(void* data, void** state, SpoolError* error);
  void (*destroy)(void* state);
} SpoolPass;

/* File systems. io/file_system.h says what each function must do. */

typedef struct SpoolFileInfo {
  size_t struct_size;
  int64_t size;
  int64_t is_directory;
  char version[256];
} SpoolFileInfo;

typedef struct SpoolFileSystem {
  size_t struct_size;
  const char* scheme;
  void* data;
  /* If not 0, reads go through a block cache. */
  int64_t cached;

  /* Required. `read` gets a range within the file, and must fill all of it. */
  int (*stat)(void* data, const char* path, SpoolFileInfo* info, SpoolError* error);
  int (*open)(void* data, const char* path, void** reader, SpoolFileInfo* info, SpoolError* error);
  int (*read)(void* reader, int64_t offset, char* bytes, int64_t count, SpoolError* error);
  void (*close_reader)(void* reader);

  /* Calls add(names, name) for each, in any order. */
  int (*list)(void* data, const char* path, void (*add)(void* names, const char* name), void* names, SpoolError* error);
  int (*make_directory)(void* data, const char* path, SpoolError* error);

  /* With `create`, all of these are required. */
  int (*create)(void* data, const char* path, void** writer, SpoolError* error);
  int (*append)(void* writer, const char* bytes, int64_t count, SpoolError* error);
  int (*flush)(void* writer, SpoolError* error);
  int (*sync)(void* writer, SpoolError* error);
  void (*close_writer)(void* writer);
  int (*rename)(void* data, const char* from, const char* to, SpoolError* error);
  int (*remove)(void* data, const char* path, SpoolError* error);
} SpoolFileSystem;

/* The plugin. Spool copies these structs, and the names in them, when it loads it. */

typedef struct SpoolPlugin {
  size_t struct_size;
  /* SPOOL_ABI_VERSION. */
  int64_t abi_version;
  const char* name;
  const SpoolOp* const* ops;
  int64_t num_ops;
  const SpoolPass* const* passes;
  int64_t num_passes;
  const SpoolFileSystem* const* file_systems;
  int64_t num_file_systems;
} SpoolPlugin;

#ifdef _WIN32
__declspec(dllexport)
#else
__attribute__((visibility("default")))
#endif
    extern const SpoolPlugin spool_plugin;

/* NOLINTEND(readability-identifier-naming) */

#ifdef __cplusplus
}
#endif

#endif /* SPOOL_PLUGIN_ABI_H_ */
