// RegisterProgram: a ScalarGraph as instructions on an array of doubles.
#pragma once

#include <spool/backends/cpu/simd/kernels.h>
#include <spool/ir/scalar/scalar_code.h>

#include <vector>

namespace spool::internal {

// Instructions with the same op are gathered into runs, so that the machine seldom has to ask which op is next.
class RegisterProgram {
 public:
  // `graph` is as ScalarBuilder finishes it.
  explicit RegisterProgram(ScalarGraph graph);

  const ScalarGraph& graph() const { return graph_; }
  int64_t num_registers() const { return num_registers_; }
  // The register of each output. That of an input is its node's id.
  const std::vector<ScalarId>& outputs() const { return outputs_; }

  // Each register is `lanes` doubles. A run changes neither the constants nor the inputs.
  void SetConstants(double* registers, int64_t lanes = 1) const;
  // Functions such as Sin are those of `simd`, which give the bits of the eager ops, or else the C library's.
  void Run(double* registers, const SimdKernels* simd = nullptr) const;
  // For a graph in f64, with kRegisterLanes.
  void RunLanes(const SimdKernels& simd, double* registers) const;

 private:
  struct Opcode {
    bool operator==(const Opcode&) const = default;

    RegisterOp op;
    // For kCall.
    ScalarOp called = 0;
    // Whether the result is rounded to f32.
    bool narrow = false;
    // Whether it is a function whose last bit depends on who computes it.
    bool inexact = false;
  };
  struct OpRun {
    Opcode opcode;
    ScalarId count;
  };

  void Schedule(const std::vector<bool>& plain_products);
  // Runs the graph again for one lane if a plain product may have stood in for a ChainProduct there.
  void Mend(const SimdKernels* simd, double* registers, int64_t lanes) const;

  ScalarGraph graph_;
  std::vector<double> constants_;
  std::vector<OpRun> runs_;
  std::vector<ScalarInstruction> instructions_;
  std::vector<ScalarId> outputs_;
  std::vector<ScalarId> suspect_;
  int64_t num_registers_ = 0;
};

}  // namespace spool::internal
