#include <spool/backends/cpu/cpu_device.h>
#include <spool/backends/cpu/registers/registers.h>
#include <spool/base/message.h>
#include <spool/scalar/lifted_function.h>
#include <spool/scalar/lifted_kernel.h>

#include <algorithm>
#include <numeric>

namespace spool::internal {
namespace {

class LiftedRun {
 public:
  explicit LiftedRun(const CpuKernelCall& call)
      : call_(call),
        function_(*cast<LiftedFunction>(ScalarFunction::In(call.attrs()))),
        batch_(function_, [&](int i) -> const Shape& { return call.input(i).shape(); }) {}

  absl::Status Run() const {
    const CallSite& site = function_.site();
    if (function_.branches()) return RunEachPath();
    if (IsWorthAProgram(batch_.size())) return RunProgram(function_.OnlyProgram(), batch_.size(), nullptr);
    Evaluate(*site.first(), 0, batch_);
    return absl::OkStatus();
  }

 private:
  struct Group {
    PathPtr path;
    PooledVector<int64_t> examples;
  };

  const double* Input(int i, int64_t example) const { return call_.in<double>(i) + batch_.OffsetOf(i, example); }

  bool IsWorthAProgram(int64_t examples) const {
    const CallSite::Use use = function_.site().use();
    if (use == CallSite::Use::kOnce || (batch_.size() > 1 && function_.PrefersOtherMode(batch_))) return false;
    return use == CallSite::Use::kTraced || examples >= kRegisterLanes;
  }

  // Copies the elements of an example's first inputs, `step` apart.
  void Load(int64_t example, size_t num_inputs, double* to, int64_t step) const {
    for (size_t i = 0; i < num_inputs; ++i) {
      for (const double element :
           absl::MakeSpan(Input(static_cast<int>(i), example), function_.inputs()[i].Product())) {
        *to = element;
        to += step;
      }
    }
  }

  void Store(int64_t example, const RegisterProgram& program, const double* registers, int64_t lanes) const {
    const ScalarId* next = program.outputs().data();
    for (int i = 0; i < call_.num_outputs(); ++i) {
      const int64_t size = function_.outputs()[i].Product();
      for (double& element : absl::MakeSpan(call_.out<double>(i) + example * size, size))
        element = registers[*next++ * lanes];
    }
  }

  // `part` is the whole batch, or a part of it that starts at `example`.
  void Evaluate(const RecordedPath& path, int64_t example, const ScalarBatch& part) const {
    SmallVector<const double*, 8> inputs;
    SmallVector<double*, 8> outputs;
    for (int i = 0; i < call_.num_inputs(); ++i) inputs.emplace_back(Input(i, example));
    for (int i = 0; i < call_.num_outputs(); ++i)
      outputs.emplace_back(call_.out<double>(i) + example * function_.outputs()[i].Product());
    function_.Evaluate(path, part, inputs, outputs);
  }

  // On the examples that are listed, or else on the first `count`.
  absl::Status RunProgram(const RegisterProgram& program, int64_t count, const int64_t* listed) const {
    if (batch_.size() == 1) return RunOne(program);
    const CpuDevice& device = call_.device();
    const int64_t blocks = (count + kRegisterLanes - 1) / kRegisterLanes;
    const int tasks = device.TasksFor(blocks, 2 * kRegisterLanes * program.graph().size());
    const Scratch<double> scratch(device, tasks, program.num_registers() * kRegisterLanes);
    SPOOL_RETURN_IF_ERROR(scratch.status());
    device.Spread(tasks, blocks, [&](int task, int64_t begin, int64_t end) {
      double* const registers = scratch[task];
      program.SetConstants(registers, kRegisterLanes);
      for (int64_t first = begin * kRegisterLanes; first < end * kRegisterLanes; first += kRegisterLanes) {
        // Spare lanes repeat the last example.
        const auto example = [&](int64_t lane) {
          const int64_t position = std::min(first + lane, count - 1);
          return listed != nullptr ? listed[position] : position;
        };
        for (int64_t lane = 0; lane < kRegisterLanes; ++lane)
          Load(example(lane), call_.num_inputs(), registers + ScalarGraph::Input(0) * kRegisterLanes + lane,
               kRegisterLanes);
        program.RunLanes(device.simd(), registers);
        for (int64_t lane = 0; lane < std::min(kRegisterLanes, count - first); ++lane)
          Store(example(lane), program, registers + lane, kRegisterLanes);
      }
    });
    return absl::OkStatus();
  }

  absl::Status RunOne(const RegisterProgram& program) const {
    const Registers registers(call_.device(), program.num_registers());
    if (registers.data() == nullptr) return registers.status();
    program.SetConstants(registers.data());
    Load(0, call_.num_inputs(), registers.data() + ScalarGraph::Input(0), 1);
    program.Run(registers.data());
    Store(0, program, registers.data(), 1);
    return absl::OkStatus();
  }

  absl::Status RunEachPath() const {
    PooledVector<Group> groups;
    SPOOL_RETURN_IF_ERROR(GroupByPath(groups));
    const int64_t rows = function_.SharingSlopes(batch_);
    for (const Group& group : groups) {
      const int64_t count = std::ssize(group.examples);
      if (IsWorthAProgram(count)) {
        SPOOL_RETURN_IF_ERROR(RunProgram(*function_.ProgramFor(*group.path), count, group.examples.data()));
      } else {
        for (int64_t i = 0; i < count; i += rows) Evaluate(*group.path, group.examples[i], batch_.Last(rows));
      }
    }
    return absl::OkStatus();
  }

  // The examples whose paths the site does not keep are done here, and are in no group.
  absl::Status GroupByPath(PooledVector<Group>& groups) const {
    CallSite& site = function_.site();
    const int64_t rows = function_.SharingSlopes(batch_);
    PooledVector<double> elements(site.first()->trace.graph.num_inputs);
    std::map<const RecordedPath*, size_t, std::less<>, PoolAllocator<std::pair<const RecordedPath* const, size_t>>>
        positions;
    CallSite::Selection selection(site);
    for (int64_t example = 0; example < batch_.size(); example += rows) {
      Load(example, site.first()->arguments.size(), elements.data(), 1);
      SPOOL_RETURN_IF_ERROR(selection.Find(elements));
      if (!selection.is_kept()) {
        Evaluate(*selection.path(), example, batch_.Last(rows));
        continue;
      }
      const auto [position, is_new] = positions.try_emplace(selection.path().get(), groups.size());
      if (is_new) groups.push_back({selection.path(), {}});
      for (int64_t row = 0; row < rows; ++row) groups[position->second].examples.push_back(example + row);
    }
    return absl::OkStatus();
  }

  const CpuKernelCall& call_;
  const LiftedFunction& function_;
  ScalarBatch batch_;
};

}  // namespace

absl::Status LiftedKernel(const CpuKernelCall& call) { return LiftedRun(call).Run(); }

}  // namespace spool::internal
