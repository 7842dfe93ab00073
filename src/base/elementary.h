// Logarithms and powers with the same bits on every platform, which those of <cmath> do not promise. Whatever can reach
// the output uses these. They rest on the operations that IEEE 754 rounds exactly, and err by a few units in the last
// place of a double; a power by that times the logarithm of its result.
#pragma once

namespace onnxq::elementary {

double log(double x);
// Exact for a power of two.
double log2(double x);
double exp(double x);
// A negative base gives NaN.
double pow(double base, double exponent);

}  // namespace onnxq::elementary
