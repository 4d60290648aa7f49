// Stores through a null pointer while variables of the kinds that C++ adds to C are alive, for
// `mpiwhy print`. Build it with mesh.cpp. It takes no arguments.
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "mesh.h"

namespace {

double tolerance = 1e-3;

}  // namespace

namespace solver {

using Real = double;

enum Norm { kEuclidean, kMaximum };

std::string output_folder = "results";
int verbosity = 2;

template <typename Number>
struct Range {
  Number low;
  Number high;
};

struct Counted {
  long applications = 0;
};

class Operator {
 public:
  virtual ~Operator() = default;
  virtual Real apply(const std::vector<Real>& input, int& sweeps, mesh::Point shift) = 0;

 protected:
  int order_ = 4;
  bool is_symmetric_ = true;
};

// Counted, as the second base, does not start where the object does.
class Jacobi : public Operator, public Counted {
 public:
  static int instances;

  explicit Jacobi(std::string name) : name_(std::move(name)) { instances++; }

  [[gnu::noinline]] Real apply(const std::vector<Real>& input, int& sweeps,
                               mesh::Point shift) override {
    static int apply_calls = 0;
    apply_calls += 7;
    keep(&apply_calls);
    applications++;
    Real sum = 0;
    for (Real entry : input) sum += entry * omega_;
    const Real& last = input.back();
    auto shifted = sum + shift.x * shift.y;
    log(shifted, sweeps);
    record(sum + last + order_ + is_symmetric_ + static_cast<int>(norm_) + diagonal_[0]);
    return shifted;
  }

 private:
  [[gnu::always_inline]] void log(Real residual, int slot) const {
    mesh::residual_log[slot] = residual * omega_;
  }

  std::string name_;
  Real omega_ = 0.8;
  Norm norm_ = kMaximum;
  std::vector<float> diagonal_ = {4.1F, 4.2F};
};

int Jacobi::instances = 0;

template <typename Step>
[[gnu::noinline]] Real iterate(int limit, const Step& step) {
  constexpr int kFirstIteration = 1;
  Real total = 0;
  for (int iteration = opaque(kFirstIteration); iteration < limit; iteration++) {
    total += step(iteration);
  }
  return total;
}

[[gnu::noinline]] Real solve(Operator& smoother, const std::string& title, mesh::Shape shape,
                             std::vector<Real>&& right_side) {
  int sweep_count = opaque(5);
  Real scale = opaque(0.1);
  mesh::Point origin = {.x = opaque(1.5), .y = opaque(-2.25)};
  Range<int> rows = {.low = opaque(-8), .high = opaque(56)};
  Real answer = 1;
  answer *= iterate(rows.high, [&smoother, &right_side, &sweep_count, scale, origin](int turn) {
    Real weight = scale * turn;
    return weight * smoother.apply(right_side, sweep_count, origin);
  });
  keep(&title);
  return answer + rows.low + static_cast<int>(shape);
}

[[gnu::noinline]] void simulate(int refinements) {
  std::string short_name = "cavity";
  std::string long_name = "a name that is too long for the string's own buffer";
  std::string empty_name;
  std::vector<int> neighbors = {7, -1, 12, 40};
  std::vector<long> no_halo;
  std::vector<mesh::Point> corners = {{.x = 0, .y = 0.5}, {.x = 1e-08, .y = 1e300}};
  std::vector<std::string> fields = {"pressure", "turbulent kinetic energy"};
  std::vector<std::vector<int>> colors = {{1, 2}, {3, 4, 5}};
  auto probe = std::make_unique<mesh::Point>(mesh::Point{.x = 0.3, .y = 0.7});
  auto time_step = std::make_shared<Real>(0.001);
  auto shared_range = std::make_shared<Range<float>>(Range<float>{.low = -0.1F, .high = 9});
  std::pair<int, Real> best = {opaque(17), opaque(0.125)};
  mesh::Point& far_corner = corners[1];
  const std::vector<int>* neighbor_list = &neighbors;
  Jacobi jacobi("damped Jacobi");
  keep(&short_name);
  keep(&empty_name);
  keep(&no_halo);
  keep(&fields);
  keep(&colors);
  keep(probe.get());
  keep(&time_step);
  keep(&shared_range);
  keep(neighbor_list);
  keep(&far_corner);
  record(solve(jacobi, long_name, mesh::Shape::kHexahedron, {0.1, 0.2, 0.3}));
  record(refinements + best.first + best.second + far_corner.x);
}

}  // namespace solver

int main() {
  tolerance = opaque(1e-12);
  mesh::thread_assemblies += 8;
  mesh::element_count++;
  solver::simulate(opaque(6));
  record(tolerance);
  return 0;
}
