// The tensor ops as C. Each is a nest of loops over arrays of any strides.
#pragma once

#include <spool/backends/c/c_kernel.h>
#include <spool/ir/graph.h>
#include <spool/ir/kernel_description.h>

namespace spool::internal {

// The kernel has the node's inputs and outputs, of which the first is not empty.
using COpWriter = void (*)(CKernel& kernel, const GraphNode& node);

// Null if there is none. A view has one too, for when its elements must be copied.
COpWriter FindCWriter(const OpDef& op);

void WriteLoop(CKernel& kernel, const KernelDescription& loop);
// `from` broadcasts to `to`.
void WriteCopy(CCode& code, const CArray& from, const CArray& to);
void WriteZeros(CCode& code, const CArray& to);

// In c_array_ops.cc.
void WriteReshape(CKernel& kernel, const GraphNode& node);
void WriteIota(CKernel& kernel, const GraphNode& node);
void WriteCheck(CKernel& kernel, const GraphNode& node);
void WriteFlip(CKernel& kernel, const GraphNode& node);
void WriteUnslice(CKernel& kernel, const GraphNode& node);
void WriteUpdateSlice(CKernel& kernel, const GraphNode& node);
void WriteConcat(CKernel& kernel, const GraphNode& node);
void WriteIndexing(CKernel& kernel, const GraphNode& node);
void WriteArgExtreme(CKernel& kernel, const GraphNode& node);
void WriteArgSort(CKernel& kernel, const GraphNode& node);
void WriteRunningTotal(CKernel& kernel, const GraphNode& node);

// In c_network_ops.cc.
void WriteMatMul(CKernel& kernel, const GraphNode& node);
void WriteConvolution(CKernel& kernel, const GraphNode& node);
void WritePooling(CKernel& kernel, const GraphNode& node);
void WriteDraw(CKernel& kernel, const GraphNode& node);

}  // namespace spool::internal
