// The attributes of the primitives. Axes here are never negative.
#pragma once

#include <spool/abstract/attribute.h>

namespace spool::attr {

// The dtype of the result.
inline constexpr Attr<DType> kDType("dtype");
// The devices that a copy goes to and comes from.
inline constexpr Attr<std::string> kDevice("device");
inline constexpr Attr<std::string> kSource("source");
// Whether a copy carries a gradient back. That matters only to a device with components.
inline constexpr Attr<bool> kTransposed("transposed");
// The shape of the result.
inline constexpr Attr<Dims> kShape("shape");
// The axis or axes that the op works along.
inline constexpr Attr<int64_t> kAxis("axis");
inline constexpr Attr<Dims> kAxes("axes");
// Whether reduced axes stay, with a size of 1.
inline constexpr Attr<bool> kKeepDims("keep_dims");
// For each axis of the result, the axis of the input that it is.
inline constexpr Attr<Dims> kOrder("order");
// Whether a sort puts the greatest first.
inline constexpr Attr<bool> kDescending("descending");

// Whether a running total starts at the end of its axis.
inline constexpr Attr<bool> kReverse("reverse");
// The first entry of a slice, and the distance to the next.
inline constexpr Attr<int64_t> kStart("start");
inline constexpr Attr<int64_t> kStep("step");
// The same two, for each axis.
inline constexpr Attr<Dims> kStarts("starts");
inline constexpr Attr<Dims> kSteps("steps");
// The size of the result along `axis`.
inline constexpr Attr<int64_t> kLength("length");
// The size of each part along `axis`. The last entry stands for any further parts too.
inline constexpr Attr<Dims> kSizes("sizes");
// Whether a negative index counts from the end. If not, it is an error.
inline constexpr Attr<bool> kWrap("wrap");
// A promise that no two indices name the same element.
inline constexpr Attr<bool> kUnique("unique", false);
// What an error calls the op's input.
inline constexpr Attr<std::string> kSubject("subject");
// The text of an error.
inline constexpr Attr<std::string> kMessage("message");
// Whether every rank meets that error if one does.
inline constexpr Attr<bool> kUnanimous("unanimous", false);

// The widths of padding on each axis, and its PadMode.
inline constexpr Attr<Dims> kBefore("before");
inline constexpr Attr<Dims> kAfter("after");
inline constexpr Attr<int64_t> kMode("mode");

// One entry for each spatial axis.
inline constexpr Attr<Dims> kKernelSize("kernel_size");
inline constexpr Attr<Dims> kStride("stride");
inline constexpr Attr<Dims> kPadding("padding");
inline constexpr Attr<Dims> kDilation("dilation");
// How many groups the channels of a convolution are split into.
inline constexpr Attr<int64_t> kGroups("groups");
// These attributes are the options of pooling.
inline constexpr Attr<bool> kCeilMode("ceil_mode");
inline constexpr Attr<bool> kCountIncludePad("count_include_pad");

// The name of a unary op, or empty.
inline constexpr Attr<std::string> kActivation("activation");

// Whether a singular matrix is an error. If not, it gives infinities or NaN.
inline constexpr Attr<bool> kStrict("strict");
// Whether a triangular matrix is an upper one.
inline constexpr Attr<bool> kUpper("upper");
// Whether the second factor is conjugated.
inline constexpr Attr<bool> kConjugate("conjugate");

// Whether a norm takes its statistics over the batch too.
inline constexpr Attr<bool> kAcrossBatch("across_batch");
// Whether the mean is taken off.
inline constexpr Attr<bool> kCentre("centre");
// What the scores of attention are multiplied by.
inline constexpr Attr<double> kScale("scale");
// Query i sees the keys up to i plus this. Saved graphs know it by the name below.
inline constexpr Attr<int64_t> kCausalOffset("reach");
// Whether the last input is the number of keys that count.
inline constexpr Attr<bool> kHasKeyLength("has_key_length", false);
// Whether the causal offset shrinks by the number of keys that lie past the key length.
inline constexpr Attr<bool> kAlignLast("align_last", false);
// The label that counts for nothing in a loss.
inline constexpr Attr<int64_t> kIgnoreIndex("ignore_index");

// The bounds of a range.
inline constexpr Attr<int64_t> kLow("low");
inline constexpr Attr<int64_t> kHigh("high");

// These attributes are the options of Adam. The last is a norm's too.
inline constexpr Attr<double> kBeta1("beta1");
inline constexpr Attr<double> kBeta2("beta2");
inline constexpr Attr<double> kEps("eps");
// The share of the latest batch in a running statistic, unless all batches have equal shares.
inline constexpr Attr<double> kMomentum("momentum");
inline constexpr Attr<bool> kEqualShares("equal_shares");
// Whether weight decay shrinks the parameter itself, in place of adding to its gradient.
inline constexpr Attr<bool> kDecoupled("decoupled");

}  // namespace spool::attr
