// Rotations and rigid motions in three dimensions. Leading axes are a batch, and broadcast. Values and derivatives are
// right at no rotation, and up to a half turn.
//
// A rotation vector [..., 3] is the axis times the angle. A quaternion [..., 4] is w, x, y, z. One that stands for a
// rotation may have any length but 0.
#pragma once

#include <spool/abstract/tensor.h>

namespace spool {

// The cross product along the last axis, whose size is 3.
Tensor Cross(const Tensor& a, const Tensor& b);

// From a rotation vector to its matrix [..., 3, 3], and back to the one whose angle is at most pi.
Tensor So3Exp(const Tensor& rotation_vector);
Tensor So3Log(const Tensor& rotation);

// From a twist [..., 6], whose linear part comes first, to its homogeneous matrix [..., 4, 4], and back.
Tensor Se3Exp(const Tensor& twist);
Tensor Se3Log(const Tensor& motion);

// From a rotation vector to its unit quaternion, and back to the one whose angle is at most pi.
Tensor QuaternionExp(const Tensor& rotation_vector);
Tensor QuaternionLog(const Tensor& quaternion);

// The rotation matrix [..., 3, 3] of a quaternion.
Tensor QuaternionToMatrix(const Tensor& quaternion);
// The unit quaternion whose w is not negative.
Tensor MatrixToQuaternion(const Tensor& rotation);

// Hamilton's product, which turns by b and then by a.
Tensor QuaternionMultiply(const Tensor& a, const Tensor& b);
// Negates the vector part, which inverts a unit quaternion.
Tensor QuaternionConjugate(const Tensor& quaternion);
// Turns the vectors [..., 3].
Tensor QuaternionRotate(const Tensor& quaternion, const Tensor& vectors);

}  // namespace spool
