// Sequential: layers applied one after another.
#pragma once

#include <spool/abstract/tensor.h>
#include <spool/nn/module.h>

#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

namespace spool::nn {

// Holds a copy of anything that maps a tensor to a tensor: a module, a function or a lambda. Only a module has
// parameters; those that a lambda captures are not found.
class Layer {
 public:
  // Anything of that kind converts to one by itself.
  template <class F>
  requires(!std::is_same_v<F, Layer> && std::is_invocable_r_v<Tensor, const F&, Tensor>) Layer(F f)
      : held_(std::make_unique<Holder<F>>(std::move(f))) {}
  // A copy has a copy of what it holds, which shares its variables.
  Layer(const Layer& other) : held_(other.held_->Copy()) {}
  Layer(Layer&&) = default;
  Layer& operator=(const Layer& other) { return *this = Layer(other); }
  Layer& operator=(Layer&&) = default;

  // Calls what it holds.
  Tensor operator()(Tensor x) const;
  void Visit(Visitor& visit);

 private:
  struct Held {
    virtual ~Held() = default;
    virtual Tensor Call(Tensor x) const = 0;
    virtual void Visit(Visitor& visit) = 0;
    virtual std::unique_ptr<Held> Copy() const = 0;

    internal::LayerPath path;
  };

  template <class F>
  struct Holder final : Held {
    explicit Holder(F given) : f(std::move(given)) {}
    Tensor Call(Tensor x) const override { return f(std::move(x)); }
    void Visit([[maybe_unused]] Visitor& visit) override {
      if constexpr (Module<F>) f.Visit(visit);
    }
    std::unique_ptr<Held> Copy() const override { return std::make_unique<Holder>(*this); }

    F f;
  };

  std::unique_ptr<Held> held_;
};

//   nn::Sequential net({nn::Linear(8, 64, rng), Tanh, nn::Linear(64, 4, rng)});
//
// The parameters are named by position: "0.weight", "2.bias".
struct Sequential {
  Sequential() = default;
  // It keeps a copy of each.
  Sequential(std::initializer_list<Layer> list);

  // Passes `x` through each layer in turn.
  Tensor operator()(Tensor x) const;
  void Visit(Visitor& visit);

  // The layers, in their order.
  std::vector<Layer> layers;
};

}  // namespace spool::nn
