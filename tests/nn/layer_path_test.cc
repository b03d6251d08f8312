// Errors name the layer that they arise in.
#include "tests/expect.h"

namespace spool {
namespace {

struct AttendingBlock {
  void Visit(nn::Visitor& visit) { visit("attention", attention); }

  nn::MultiHeadAttention attention;
};

struct NestedModel {
  explicit NestedModel(Generator& rng)
      : token(5, 4, rng), head(token.Tied()), tail({nn::Linear(5, 3, rng), nn::MaxPool({.kernel_size = 2})}) {
    for (int i = 0; i < 4; ++i) blocks.push_back({nn::MultiHeadAttention(4, 2, rng)});
  }

  void Visit(nn::Visitor& visit) {
    visit("token", token);
    visit("blocks", blocks);
    visit("head", head);
    visit("tail", tail);
  }

  nn::Embedding token;
  nn::Linear head;
  nn::Sequential tail;
  std::vector<AttendingBlock> blocks;
};

TEST(LayerPathTest, NamesALayerOnceItsModelHasBeenWalked) {
  Generator rng(0);
  const NestedModel net(rng);
  const Tensor wrong = Ones({2, 7});
  EXPECT_FALSE(FailsWith(net.blocks[3].attention(wrong), "layer"));
  EXPECT_TRUE(FailsWith(net.tail(wrong), "layer 0: Linear: "));

  nn::Parameters(net);
  nn::SetFrozen(net.blocks[3], true);
  EXPECT_TRUE(FailsWith(net.blocks[3].attention(wrong), "layer blocks.3.attention: nn::MultiHeadAttention: "));
  EXPECT_TRUE(FailsWith(net.tail(wrong), "layer tail.0: Linear: "));
  EXPECT_TRUE(FailsWith(net.tail(Ones(5)), "layer tail.1: MaxPool: "));
  EXPECT_TRUE(FailsWith(net.head(wrong), "layer token or head: Linear: "));
  EXPECT_TRUE(FailsWith(nn::Clone(net).blocks[1].attention(wrong), "layer blocks.1.attention: "));
  EXPECT_EQ(net.tail(MatMul(wrong, wrong)).status().message().substr(0, 7), "MatMul:");
}

TEST(LayerPathTest, NamesALayerInACompiledCallAndInItsDerivative) {
  Generator rng(0);
  const nn::Sequential lookup({[](const Tensor& ids) { return ids + 1; }, nn::Embedding(3, 2, rng)});
  EXPECT_TRUE(FailsWith(Compile(lookup)(Constant<int64_t>({2})), "layer 1: nn::Embedding: "));

  const nn::Sequential root({Relu, Sqrt});
  NanCheckContext checking(&CurrentContext());
  const ContextScope scope(checking);
  EXPECT_TRUE(
      FailsWith(Grad([&](const Tensor& x) { return Sum(root(x)); })(F64({0})), "layer 1: derivative of Sqrt: "));
}

}  // namespace
}  // namespace spool
