#include <ostream>

namespace shapes_model_namespace {
inline double thrice(double x, std::ostream*) { return 3 * x; }
}
