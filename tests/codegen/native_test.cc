#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "tests/scalar/differences.h"

namespace spool {
namespace {

namespace fs = std::filesystem;

// NOLINTBEGIN(concurrency-mt-unsafe)
class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), 1);
  }
  ~ScopedVariable() { old_.has_value() ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};
// NOLINTEND(concurrency-mt-unsafe)

class NativeTest : public testing::Test {
 protected:
  fs::path Cache() const { return caches_ / "spool" / "native"; }
  std::vector<fs::path> Libraries() const {
    std::vector<fs::path> libraries;
    for (const fs::directory_entry& file : fs::directory_iterator(Cache())) {
      if (file.path().extension() == ".so") libraries.push_back(file);
    }
    return libraries;
  }
  static Tensor RunOnce() {
    return Compile([](const Tensor& x) { return x * x + 1; }, {.native = true})(F64({2, 3}));
  }

 private:
  // A shell would split it, and run the rest.
  fs::path caches_ =
      TemporaryPath(std::string("a b;$(false)") + testing::UnitTest::GetInstance()->current_test_info()->name());
  ScopedVariable variable_{"XDG_CACHE_HOME", caches_};
};

TEST_F(NativeTest, TrainsAsEagerCodeDoes) {
  const auto train = [](bool native) {
    Generator rng(1);
    const nn::Sequential net{nn::Linear(20, 16, rng), Tanh, nn::Dropout(0.1, rng), nn::Linear(16, 3, rng)};
    nn::Adam adam(nn::Parameters(net), {.learning_rate = 0.01});
    const Tensor captured = Transpose(Sample({20, 6}, 4, -1, 1, DType::kF32));
    const auto step = [&](const Tensor& x, const Tensor& y) {
      return adam.Minimize([&] { return CrossEntropy(net(x * captured), y); });
    };
    const auto compiled = Compile(step, {.native = true});
    std::vector<Tensor> losses;
    const Tensor y = Constant<int64_t>({0, 1, 2, 0, 1, 2});
    for (int i = 0; i < 5; ++i) {
      const Tensor x = Scattered(Sample({6, 20}, i, -1, 1, DType::kF32));
      EXPECT_TRUE(FailsWith(native ? compiled(x, y + 1) : Compile(step)(x, y + 1), "index 3 is out of range"));
      losses.push_back(native ? compiled(x, y) : step(x, y));
    }
    return Stack(losses);
  };
  EXPECT_TRUE(Matches(train(true), train(false), 1e-4));
}

TEST_F(NativeTest, TakesNewPathsAndBuildsThemIn) {
  const auto bounce = Lift([](const Eigen::Vector2<Real>& s) -> Eigen::Vector2<Real> {
    const Real force = s[0] < 0 ? -9.81 - 400 * s[0] : Real(-9.81);
    return {s[0] + 0.01 * (s[1] + 0.01 * force), s[1] + 0.01 * force};
  });
  const auto gradient = Grad([&](const Tensor& start) {
    return Sum(Scan([&](const Tensor& s, const Tensor&) { return std::pair(bounce(s), s); }, start, Arange(100)).first);
  });
  const auto native = Compile(gradient, {.native = true});
  EXPECT_TRUE(Matches(native(F64({50, 0})), gradient(F64({50, 0})), 1e-10));
  EXPECT_EQ(Libraries().size(), 1);
  for (int i = 1; i < 20; ++i) EXPECT_TRUE(Matches(native(F64({0.1 * i, 0})), gradient(F64({0.1 * i, 0})), 1e-10));
  EXPECT_EQ(Libraries().size(), 2);
}

TEST_F(NativeTest, BuildsEqualSourceOnceInAPrivateFolder) {
  EXPECT_TRUE(Holds(RunOnce(), 2, {5, 10}));
  EXPECT_EQ(fs::status(Cache()).permissions(), fs::perms::owner_all);
  ASSERT_EQ(Libraries().size(), 1);
  const fs::file_time_type built = fs::last_write_time(Libraries()[0]);
  EXPECT_TRUE(Holds(RunOnce(), 2, {5, 10}));
  EXPECT_EQ(fs::last_write_time(Libraries()[0]), built);

  std::ofstream(Libraries()[0]) << "damaged";
  EXPECT_TRUE(Holds(RunOnce(), 2, {5, 10}));

  for (const fs::path& folder : {Cache(), Cache().parent_path()}) {
    fs::permissions(folder, fs::perms::all);
    EXPECT_TRUE(FailsWith(RunOnce(), "another user can write to"));
    fs::permissions(folder, fs::perms::owner_all);
  }
}

TEST_F(NativeTest, SaysWhatIsMissing) {
  EXPECT_TRUE(FailsWith(Compile(Det, {.native = true})(Sample({2, 2})), "Compile: cannot write the op Det as C"));
  {
    const ScopedVariable compiler("CC", "false");
    EXPECT_TRUE(FailsWith(RunOnce(), "the C compiler \"false\" failed"));
  }
  const ScopedVariable compiler("CC", "no-such-compiler");
  EXPECT_TRUE(FailsWith(RunOnce(), "Compile: native code needs a C compiler"));
  EXPECT_TRUE(Holds(Compile(Lift([](Real x) { return x * x; }), {.native = false})(Scalar(3.0)), {}, {9}));
}

}  // namespace
}  // namespace spool
