// Compile: traces a function once for each kind of call, and from then on runs its optimised graph.
#pragma once

#include <spool/abstract/error.h>
#include <spool/graph/graph_function.h>
#include <spool/graph/key.h>
#include <spool/transforms/flat.h>

#include <absl/status/status.h>

#include <memory>
#include <string>
#include <tuple>
#include <type_traits>
#include <utility>
#include <vector>

namespace spool {

struct CompileOptions {
  // Which optimisations run.
  PassOptions passes = {};
  // How many traces to keep. The one used longest ago makes room.
  int cache_size = 16;
  // Write the graph as ExportC does, build that with the machine's C compiler, and load it. That is $CC, or else cc.
  NativeOption native = {};
};

namespace internal {

class CompileCache;

// The part of a compiled function that needs no template.
class CompiledBase {
 public:
  // Forgets every trace, and lets go of the tensors and variables in them.
  void ClearCache() const;
  // How many traces it keeps now.
  int cached_traces() const;
  // The optimised graph of the latest compiled call.
  absl::StatusOr<Graph> LastGraph() const;

 protected:
  // The tensors of a result, and a tree without tensors to put them in.
  struct FlatResult {
    TensorList leaves;
    std::shared_ptr<const void> structure;
  };

  explicit CompiledBase(const CompileOptions& options);

  // `argument_keys` gives a key for each argument, to tell the user which one keeps changing.
  FlatResult Call(const Key& key, TensorList inputs, absl::FunctionRef<FlatResult(absl::Span<Tensor>)> f,
                  absl::FunctionRef<std::vector<Key>()> argument_keys) const;
  void NoteUnlistedMembers() const;

 private:
  std::shared_ptr<CompileCache> cache_;
};

}  // namespace internal

// Copies share one cache, and any thread may call it.
template <class F>
class Compiled : public internal::CompiledBase {
 public:
  // Compile makes one.
  Compiled(F f, const CompileOptions& options) : CompiledBase(options), f_(std::move(f)) {}

  // Gives what `f` does, which is a tree. If that is void or a status, gives a status.
  template <class... Args>
  auto operator()(const Args&... args) const {
    using Result = std::decay_t<std::invoke_result_t<const F&, const Args&...>>;
    if constexpr (std::is_void_v<Result>) {
      const auto then_done = [this](const auto&... given) {
        f_(given...);
        return Done(absl::OkStatus());
      };
      return Run(then_done, args...).status();
    } else if constexpr (std::is_same_v<Result, absl::Status>) {
      return Run([this](const auto&... given) { return Done(f_(given...)); }, args...).status();
    } else {
      return Run(f_, args...);
    }
  }

 private:
  static Tensor Done(const absl::Status& status) {
    return status.ok() ? internal::Immediate(true, DType::kBool) : MakeTensor<ErrorHandle>(status, /*seen=*/true);
  }

  template <class G, class... Args>
  auto Run(const G& g, const Args&... args) const {
    using Result = std::decay_t<decltype(g(args...))>;
    std::tuple<std::decay_t<const Args>...> trees(args...);
    static char these_argument_types;
    internal::Key key;
    key.Add(reinterpret_cast<uintptr_t>(&these_argument_types));
    key.Add(CurrentContext().DefaultDevice());
    key.AddTree(trees);
    internal::TensorList inputs;
    ForEachTensor(trees, [&](Tensor& leaf) { inputs.push_back(std::move(leaf)); });
    if (!internal::CompilesHere(inputs)) return Result(g(args...));
    if (!key.complete()) {
      NoteUnlistedMembers();
      return Result(g(args...));
    }
    const auto traced_call = [&](absl::Span<Tensor> traced) {
      const auto arguments = internal::Rebuilt(trees, traced);
      Result result = std::apply(g, arguments);
      return FlatResult{internal::Leaves(result), std::make_shared<Result>(internal::Emptied(result))};
    };
    const auto argument_keys = [&] {
      std::vector<internal::Key> keys;
      std::tuple<std::decay_t<const Args>...> whole(args...);
      std::apply([&](auto&... tree) { (keys.emplace_back().AddTree(tree), ...); }, whole);
      return keys;
    };
    FlatResult flat = Call(key, std::move(inputs), traced_call, argument_keys);
    return internal::Rebuilt(*static_cast<const Result*>(flat.structure.get()), absl::MakeSpan(flat.leaves));
  }

  F f_;
};

// A function that does what `f` does, faster. `f` runs only to be traced: once for each structure, dtype, shape and
// device of its arguments, each value of the numbers and strings among them, and each setting of the Flags that it
// reads.
//
// Variables and generators behave as they do eagerly, and a call that fails changes none. If the program replaces a
// tensor or a variable that `f` captured, `f` is traced again. Everything else that it captures, such as a C++ number,
// is fixed when it is traced, so pass what changes as an argument. Under another transform, or with an argument whose
// Fields() leaves out a member, `f` simply runs.
template <class F>
Compiled<F> Compile(F f, const CompileOptions& options = {}) {
  return {std::move(f), options};
}

}  // namespace spool
