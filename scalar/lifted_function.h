// LiftedFunction: the function of a call site, or one that is derived from it, for whichever path an example takes.
#pragma once

#include <spool/ir/scalar/scalar_function.h>
#include <spool/scalar/call_site.h>

namespace spool::internal {

// Its first inputs are always the site's arguments, which alone decide the path.
class LiftedFunction final : public ScalarFunction, public std::enable_shared_from_this<LiftedFunction> {
 public:
  using Ptr = std::shared_ptr<LiftedFunction>;

  // The derivative of some of a function's outputs in some of its inputs. It takes the function's inputs, and then
  // seeds. Forward, there is a seed for each of those inputs and a result for each of those outputs, and otherwise the
  // reverse.
  struct Derivative {
    bool forward;
    PooledVector<int> inputs;
    PooledVector<int> outputs;
  };

  explicit LiftedFunction(std::shared_ptr<CallSite> site);
  Ptr Differentiated(Derivative derivative) const;

  CallSite& site() const { return *site_; }
  // How many examples in a row differ in nothing but their seeds, and so share their slopes.
  int64_t SharingSlopes(const ScalarBatch& batch) const;
  // Whether those are so many that the other mode is much the cheaper.
  bool PrefersOtherMode(const ScalarBatch& batch) const;

  // Goes straight through the recording, for a batch on one path. That is quicker than making a program to run once.
  void Evaluate(const RecordedPath& path, const ScalarBatch& batch, absl::Span<const double* const> inputs,
                absl::Span<double* const> outputs) const;
  std::shared_ptr<const RegisterProgram> ProgramFor(const RecordedPath& path) const;
  // For a function that does not branch.
  const RegisterProgram& OnlyProgram() const;

  std::string Describe() const override;
  bool expired() const override { return site_->expired(); }
  bool branches() const override { return site_->branches(); }
  std::vector<Path> KnownPaths() const override;
  int64_t CountRecordings() const override { return site_->recordings(); }
  void KeepEveryPath() const override { site_->KeepEveryPath(); }
  int64_t Inline(ScalarBuilder& builder, const ScalarBatch& batch, absl::Span<const ScalarId* const> inputs,
                 absl::Span<ScalarId* const> outputs, int64_t most) const override;
  void Specialize(const Graph& graph, GraphNode& node, const std::vector<bool>& is_constant,
                  TensorList& known) const override;

 private:
  // An input of the parent, for a function that is a whole batch of the parent's examples.
  struct Binding {
    Shape shape;
    // Its position among this function's inputs, or -1.
    int input = -1;
    // If it is built in.
    std::optional<std::vector<double>> constant = {};
  };

  // A new function with this one as its parent.
  Ptr Child() const;
  // About how many nodes the work of `batch` has.
  int64_t CostOf(const ScalarBatch& batch) const;

  template <class Arithmetic>
  class Application;

  std::shared_ptr<CallSite> site_;
  // Null for the function that was recorded. Any other has a derivative, or else bindings.
  std::shared_ptr<const LiftedFunction> parent_;
  std::optional<Derivative> derivative_;
  std::vector<Binding> bindings_;
  // Tells its programs from those of the other functions that share a path.
  std::string key_;
  // About how many nodes one example takes.
  int64_t cost_;

  mutable std::once_flag has_only_program_;
  mutable std::shared_ptr<const RegisterProgram> only_program_;
};

int64_t CountElements(absl::Span<const Shape> shapes);

}  // namespace spool::internal
