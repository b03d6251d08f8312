#include <spool/nn/layers/layer_scope.h>
#include <spool/nn/sequential.h>

namespace spool::nn {

Tensor Layer::operator()(Tensor x) const {
  const internal::LayerScope layer(held_->path);
  return held_->Call(std::move(x));
}

void Layer::Visit(Visitor& visit) {
  visit.Locate(held_->path);
  held_->Visit(visit);
}

Sequential::Sequential(std::initializer_list<Layer> list) : layers(list) {
  // This gives the layers their paths.
  ModuleRef(*this).Walk({});
}

Tensor Sequential::operator()(Tensor x) const {
  for (const Layer& layer : layers) x = layer(std::move(x));
  return x;
}

void Sequential::Visit(Visitor& visit) {
  for (size_t i = 0; i < layers.size(); ++i) visit(std::to_string(i), layers[i]);
}

}  // namespace spool::nn
