// An op on a remote device: it is checked here, and queued for the server.
#include <spool/abstract/error.h>
#include <spool/abstract/op_call.h>
#include <spool/abstract/state/variable_cell.h>
#include <spool/devices/default_context.h>
#include <spool/devices/remote/command.h>
#include <spool/devices/remote/remote_context.h>
#include <spool/ir/interpreted_function.h>
#include <spool/ops/array/colocate.h>
#include <spool/ops/cast.h>
#include <spool/ops/op_list.h>

#include <algorithm>

namespace spool::internal::remote {
namespace {

class RemoteOperation final : public AbstractOperation {
 public:
  static constexpr Kind kKind{"RemoteOperation"};

  explicit RemoteOperation(RemoteContext* context) : AbstractOperation(kKind, context), remote_(*context) {}

  absl::Status Execute(absl::Span<Tensor> outputs) override {
    if (const Tensor error = AwaitInputs(); error.defined()) return PassOn(error, outputs);
    const bool can_send = remote_.ServerHas(def()) && std::ranges::all_of(attrs(), IsData);
    if (!can_send && def().decomposition != nullptr) return DecomposeTakingInputs(outputs);

    SmallVector<TensorSpec, 3> specs(outputs.size());
    SPOOL_RETURN_IF_ERROR(InferOutputs(absl::MakeSpan(specs)));
    SPOOL_RETURN_IF_ERROR(CheckInputsArePlain(*this));
    if (&def() == &ops::kToDevice) return Transfer(outputs);
    for (int i = 0; i < num_inputs(); ++i) {
      if (input(i).device() && input(i).device() != remote_.device())
        return Blame(IsElsewhere(input(i), remote_.device()));
    }

    // An output may be where one of the inputs was borrowed from, so the results are kept apart until the end.
    SmallVector<Tensor, 3> results(outputs.size());
    absl::Status status;
    if (&def() == &ops::kReadVariable) {
      results[0] = CellAt(0).Load();
      if (!results[0].defined()) status = NeverAssigned();
    } else if (&def() == &ops::kAssignVariables) {
      status = Assign(results[0]);
    } else if (can_send) {
      status = Send(specs, absl::MakeSpan(results));
    } else {
      RunOnClient(absl::MakeSpan(results));
    }
    if (!status.ok()) return Blame(status);
    std::ranges::move(results, outputs.begin());
    return absl::OkStatus();
  }

 private:
  const VariableCell& CellAt(int i) const { return *cast<VariableCell>(input(i).handle()); }

  absl::Status Send(absl::Span<const TensorSpec> specs, absl::Span<Tensor> results) {
    Command command(remote_, kOp);
    command.Put(def().name);
    command.Put(origin());
    command.Put(int64_t{num_inputs()});
    for (int i = 0; i < num_inputs(); ++i) command.PutOperand(*input(i).handle(), input_arg(i).expiring());
    SmallVector<const Attribute*, 6> declared;
    for (const Attribute& attribute : attrs()) {
      if (std::ranges::count(def().attrs, attribute.key) > 0) declared.emplace_back(&attribute);
    }
    command.PutSize(declared);
    for (const Attribute* attribute : declared) command.Put(*attribute);
    command.PutSize(specs);
    return command.Queue(specs, results);
  }

  // Only the server will know whether the values are sound, so it chooses between them and the old ones.
  absl::Status Assign(Tensor& done) {
    const WriteLock lock(*this);
    Command command(remote_, kAssign);
    Specs specs = {{DType::kBool, {}}};
    TensorList old;
    command.Put(int64_t{num_inputs() / 2});
    for (int i = 0; i < num_inputs(); i += 2) {
      specs.push_back(input(i).spec());
      command.PutOperand(*input(i + 1).handle(), input_arg(i + 1).expiring());
      command.Put(old.emplace_back(CellAt(i).Load()).defined());
      if (old.back().defined()) command.PutOperand(*old.back().handle());
    }
    TensorList results(specs.size());
    SPOOL_RETURN_IF_ERROR(command.Queue(specs, absl::MakeSpan(results)));
    // A new variable has no value to fall back on.
    if (!std::ranges::all_of(old, &Tensor::defined)) {
      if (absl::Status failure = results[0].status(); !failure.ok()) {
        done = MakeTensor<ErrorHandle>(std::move(failure), /*seen=*/false);
        return absl::OkStatus();
      }
    }
    for (int i = 0; i < num_inputs(); i += 2) CellAt(i).Store(std::move(results[1 + i / 2]));
    done = std::move(results[0]);
    return absl::OkStatus();
  }

  absl::Status Transfer(absl::Span<Tensor> outputs) const {
    auto* destination = dyn_cast<RemoteContext>(DefaultContext().FindDevice(NamedDevice(attrs())));
    if (destination == nullptr) {
      const OperationPtr download = DefaultCpu().CreateOperation();
      download->ResetLike(*this);
      download->AddInput(input(0));
      return download->Execute(outputs);
    }
    absl::StatusOr<Tensor> copy = destination->CopyFromDevice(*input(0).handle());
    if (!copy.ok()) return Blame(copy.status());
    outputs[0] = *std::move(copy);
    return absl::OkStatus();
  }

  // For an op whose only definition is a kernel in this process.
  void RunOnClient(absl::Span<Tensor> results) const {
    const ContextScope plain(DefaultContext());
    const OriginScope named(origin().On(Device::Cpu()));
    OpCall call(def());
    for (int i = 0; i < num_inputs(); ++i) call.Add(ToDevice(input(i), Device::Cpu()));
    call.SetAll(attrs()).Run(results);
    for (Tensor& result : results) result = ToDevice(result, remote_.device());
  }

  RemoteContext& remote_;
};

}  // namespace

OperationPtr RemoteContext::CreateOperation() { return OperationPtr(new RemoteOperation(this)); }

}  // namespace spool::internal::remote
