// Products, windows and random draws.
#include <spool/backends/c/c_expression.h>
#include <spool/backends/c/c_ops.h>
#include <spool/ops/attributes.h>
#include <spool/ops/network/windows.h>
#include <spool/ops/random/philox.h>

namespace spool::internal {
namespace {

CIndex Then(CIndex index, const CIndex& more) {
  index.insert(index.end(), more.begin(), more.end());
  return index;
}

void AddProduct(CKernel& kernel, const std::string& sum, const std::string& a, const std::string& b) {
  const DType dtype = kernel.out().spec.dtype;
  if (IsFloating(dtype)) return kernel.Line(sum, " += ", a, " * ", b, ";");
  const std::string product = CExpression(kernel.definitions(), ops::kMulId, dtype, {a, b});
  kernel.Line(sum, " = ", CExpression(kernel.definitions(), ops::kAddId, dtype, {sum, product}), ";");
}

// Those of the windows' axes that the op has.
absl::Span<const WindowAxis> AxesOf(const Windows& windows) {
  return absl::MakeSpan(windows.axes).last(windows.output.size());
}

std::string SourceOf(const WindowAxis& axis, const std::string& position, const std::string& tap) {
  return Text(position, " * ", axis.stride, " + ", tap, " * ", axis.dilation, " - ", axis.padding);
}

std::string DefinePhilox(CDefinitions& definitions) {
  return definitions.Define("philox", "static unsigned long long",
                            Text(R"((long long seed, long long draw, long element) {
  const unsigned long long word = 0xFFFFFFFF;
  unsigned long long low = (unsigned long long)element / 2, high = (unsigned long long)draw;
  unsigned long long key0 = (unsigned long long)seed, key1 = key0 >> 32;
  for (int pass = 0; pass < )",
                                 kPhiloxRounds, R"(; ++pass) {
    const unsigned long long first = (low & word) * )",
                                 kPhiloxLowFactor, "u, second = (high & word) * ", kPhiloxHighFactor, R"(u;
    low = second << 32 | ((second >> 32) ^ (low >> 32) ^ (key0 & word));
    high = first << 32 | ((first >> 32) ^ (high >> 32) ^ (key1 & word));
    key0 += )",
                                 kPhiloxLowKeyStep, "u;\n    key1 += ", kPhiloxHighKeyStep, R"(u;
  }
  return element % 2 == 0 ? low : high;
})"));
}

}  // namespace

// The innermost loop goes along the rows or the columns of b, whichever lie together, so that a compiler can use
// vectors.
void WriteMatMul(CKernel& kernel, const GraphNode&) {
  constexpr int64_t kChains = 8;
  const CArray& a = kernel.in(0);
  const CArray& b = kernel.in(1);
  const CArray& c = kernel.out();
  const int rank = c.spec.shape.size();
  const int64_t depth = a.spec.shape.back();
  const int64_t columns = c.spec.shape.back();
  const bool along_rows = columns >= kChains && b.strides.back() == 1;
  if (along_rows || depth == 0) WriteZeros(kernel, c);
  if (depth == 0) return;
  const CIndex batch = kernel.Loops(c.spec.shape.First(rank - 2));
  const std::string row = kernel.Loop(c.spec.shape[rank - 2]);
  if (along_rows) {
    const std::string step = kernel.Loop(depth);
    const std::string column = kernel.Loop(columns);
    return AddProduct(kernel, c.At(Then(batch, {row, column})), a.At(Then(batch, {row, step})),
                      b.At(Then(batch, {step, column})));
  }

  // A compiler may not split a sum of floats into chains, which is what lets it use vectors.
  const std::string column = kernel.Loop(columns);
  const int outer = kernel.depth();
  const auto add = [&](const std::string& sum, const std::string& step) {
    AddProduct(kernel, sum, a.At(Then(batch, {row, step})), b.At(Then(batch, {step, column})));
    kernel.CloseTo(outer);
  };
  const int64_t chained = IsFloating(c.spec.dtype) && depth >= 2 * kChains ? depth / kChains * kChains : 0;
  kernel.Line(CTypeOf(c.spec.dtype), " sum = 0;");
  if (chained > 0) {
    kernel.Line(CTypeOf(c.spec.dtype), " sums[", kChains, "] = {0};");
    const CIndex step = kernel.Loops({chained / kChains, kChains});
    add(Text("sums[", step[1], "]"), Text("(", step[0], " * ", kChains, " + ", step[1], ")"));
    kernel.Line("sum = ((sums[0] + sums[4]) + (sums[2] + sums[6])) + ((sums[1] + sums[5]) + (sums[3] + sums[7]));");
  }
  if (chained < depth) add("sum", Text("(", chained, " + ", kernel.Loop(depth - chained), ")"));
  kernel.Line(c.At(Then(batch, {row, column})), " = sum;");
}

// The three ops differ only in which of x, the weight and y is the sum of the products of the other two.
void WriteConvolution(CKernel& kernel, const GraphNode& node) {
  const bool gives_x = node.op == &ops::kConvInputGrad;
  const bool gives_weight = node.op == &ops::kConvWeightGrad;
  const CArray& x = gives_x ? kernel.out() : kernel.in(0);
  const CArray& weight = gives_weight ? kernel.out() : kernel.in(1);
  const CArray& y = gives_x ? kernel.in(0) : gives_weight ? kernel.in(1) : kernel.out();
  const int64_t groups = node.attr(attr::kGroups);
  const int64_t outs = weight.spec.shape[0] / groups;
  const int64_t ins = weight.spec.shape[1];
  Windows windows;
  windows.Resolve(x.spec.shape, weight.spec.shape.From(2), Attrs(node.attrs)).IgnoreError();

  WriteZeros(kernel, kernel.out());
  const CIndex outer = kernel.Loops({x.spec.shape[0], groups, outs, ins});
  const std::string out = Text("(", outer[1], " * ", outs, " + ", outer[2], ")");
  const CIndex taps = kernel.Loops(weight.spec.shape.From(2));
  CIndex in_x = {outer[0], Text("(", outer[1], " * ", ins, " + ", outer[3], ")")};
  CIndex in_y = {outer[0], out};
  for (size_t i = 0; i < taps.size(); ++i) {
    // The loop covers only the positions at which this tap is not in the padding.
    const WindowAxis& axis = AxesOf(windows)[i];
    const std::string start = kernel.NewName("start");
    const std::string position = kernel.NewName("i");
    const std::string source = Text("(", start, " + ", position, " * ", axis.stride, ")");
    const std::string end = kernel.NewName("end");
    kernel.Line("const long ", start, " = ", SourceOf(axis, "0", taps[i]), ";");
    kernel.Line("const long ", end, " = (", axis.input + axis.stride - 1, " - ", start, ") / ", axis.stride, ";");
    kernel.Open("for (long ", position, " = ", start, " < 0 ? (", axis.stride - 1, " - ", start, ") / ", axis.stride,
                " : 0; ", position, " < (", end, " < ", axis.output, " ? ", end, " : ", axis.output, "); ++", position,
                ")");
    in_x.push_back(source);
    in_y.push_back(position);
  }
  const std::string elements[] = {x.At(in_x), weight.At(Then({out, outer[3]}, taps)), y.At(in_y)};
  const int sum = gives_x ? 0 : gives_weight ? 1 : 2;
  AddProduct(kernel, elements[sum], elements[(sum + 1) % 3], elements[(sum + 2) % 3]);
}

void WritePooling(CKernel& kernel, const GraphNode& node) {
  const bool spreads = node.op == &ops::kAvgPoolGrad;
  const CArray& x = spreads ? kernel.out() : kernel.in(0);
  const CArray& y = spreads ? kernel.in(0) : kernel.out();
  const char* const type = CTypeOf(x.spec.dtype);
  Windows windows;
  windows.Resolve(x.spec.shape, node.attr(attr::kKernelSize), Attrs(node.attrs)).IgnoreError();
  if (spreads) WriteZeros(kernel, x);
  const CIndex in_y = kernel.Loops(y.spec.shape);
  const int depth = kernel.depth();
  const size_t planes = in_y.size() - AxesOf(windows).size();

  // Writes `statement` for each tap that lies within `margin` of the input. It gets that element, and its place in the
  // plane.
  const auto for_each_tap = [&](bool margin,
                                absl::FunctionRef<std::string(const std::string&, const std::string&)> statement) {
    CIndex in_x(in_y.begin(), in_y.begin() + static_cast<int64_t>(planes));
    std::string place = "0";
    kernel.Open();
    for (const WindowAxis& axis : AxesOf(windows)) {
      const std::string tap = kernel.Loop(axis.kernel);
      const std::string source = kernel.NewName("source");
      kernel.Line("const long ", source, " = ", SourceOf(axis, in_y[in_x.size()], tap), ";");
      kernel.Open("if (",
                  margin ? Text(source, " < ", axis.input + axis.padding)
                         : Text(source, " >= 0 && ", source, " < ", axis.input),
                  ")");
      in_x.push_back(source);
      place = Text("(", place, " * ", axis.input, " + ", source, ")");
    }
    kernel.Line(statement(x.At(in_x), place));
    kernel.CloseTo(depth);
  };

  if (node.op == &ops::kMaxPool) {
    kernel.Line(type, " best = ", IsFloating(x.spec.dtype) ? "-INFINITY" : CLiteral(MinInteger(x.spec.dtype)), ";");
    kernel.Line("long where = -1;");
    for_each_tap(false, [&](const std::string& element, const std::string& place) {
      return Text("if (where < 0 || ", element, " > best",
                  IsFloating(x.spec.dtype) ? Text(" || isnan(", element, ")") : "", ") best = ", element,
                  ", where = ", place, ";");
    });
    kernel.Line(y.At(in_y), " = best;");
    return kernel.Line(kernel.out(1).At(in_y), " = where < 0 ? 0 : where;");
  }
  kernel.Line(type, " count = 0;");
  for_each_tap(node.attr(attr::kCountIncludePad), [](const std::string&, const std::string&) { return "++count;"; });
  if (spreads) {
    return for_each_tap(false, [&](const std::string& element, const std::string&) {
      return Text(element, " += ", y.At(in_y), " / count;");
    });
  }
  kernel.Line(type, " sum = 0;");
  for_each_tap(false, [](const std::string& element, const std::string&) { return Text("sum += ", element, ";"); });
  kernel.Line(y.At(in_y), " = sum / count;");
}

// The bits are those that a device draws.
void WriteDraw(CKernel& kernel, const GraphNode& node) {
  const CArray& drawn = kernel.out();
  kernel.Line("long element = 0;");
  const CIndex index = kernel.Loops(drawn.spec.shape);
  kernel.Line("const unsigned long long bits = ", DefinePhilox(kernel.definitions()), "(", kernel.in(0).At(0), ", ",
              kernel.in(0).At(1), ", element++);");
  if (node.op == &ops::kRandomUniform) {
    return kernel.Line(drawn.At(index), drawn.spec.dtype == DType::kF32 ? " = (float)(long)(bits >> 40) * 0x1p-24f;"
                                                                        : " = (double)(bits >> 11) * 0x1p-53;");
  }
  kernel.Line("const long long low = ", CLiteral(node.attr(attr::kLow)),
              ", high = ", node.inputs.size() > 1 ? kernel.in(1).At(index) : CLiteral(node.attr(attr::kHigh)), ";");
  kernel.Line("const unsigned long long count = (unsigned long long)high - (unsigned long long)low;");
  kernel.Line(drawn.At(index), " = high > low ? (long long)((unsigned long long)low + bits % count) : low;");
}

}  // namespace spool::internal
