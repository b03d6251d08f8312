#include <spool/nn/sequential.h>

namespace spool::nn {

Sequential::Sequential(std::initializer_list<Layer> list) : layers(list) {}

Tensor Sequential::operator()(Tensor x) const {
  for (const Layer& layer : layers) x = layer(std::move(x));
  return x;
}

void Sequential::Visit(Visitor& visit) {
  for (size_t i = 0; i < layers.size(); ++i) visit(std::to_string(i), layers[i]);
}

}  // namespace spool::nn
