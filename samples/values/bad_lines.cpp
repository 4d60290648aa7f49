// Each mode fails on a line that has several expressions, of which one is to blame.
//
//   bad_lines chain|guarded|method|member|copy|far|wild|at|divide|library
#include <complex>
#include <cstdio>
#include <cstring>
#include <map>
#include <memory>
#include <string>
#include <vector>

extern "C" int sweeps_done;  // libsweeps.so defines it, and this program gets a copy
extern "C" void sweep(int* result);

struct Mesh {
  int cells = 4;
  double* volume = nullptr;
  double* area = nullptr;

  int count() const { return cells + 1; /* method */ }
};

struct Solver {
  std::unique_ptr<Mesh> mesh = std::make_unique<Mesh>();
  Mesh* coarse = nullptr;
  std::string password = "open sesame";
  std::vector<double> weights = {0.5, 1.5, 2.5};
  std::map<int, int> levels = {{1, 2}, {3, 4}};
  std::complex<double> shift = {1, -2};
};

namespace {

double step(Solver* solver, const std::string& mode, int cell) {
  double sum = 0;
  Mesh& mesh = *solver->mesh;
  if (mode == "chain") {
    sum += solver->weights[cell] * solver->mesh->volume[cell]; /* chain */
  } else if (mode == "guarded") {
    sum += (mesh.area != nullptr ? mesh.area[0] : 1.0) + mesh.volume[cell]; /* guarded */
  } else if (mode == "method") {
    sum += solver->coarse->count(); /* method call */
  } else if (mode == "member") {
    sum += solver->coarse->cells;
  } else if (mode == "copy") {
    std::memcpy(solver->weights.data(), mesh.area, cell * sizeof sum);
  } else if (mode == "far") {
    const long far = 1L << 40;
    mesh.volume = solver->weights.data();
    sum += mesh.volume[far]; /* far */
  } else if (mode == "wild") {
    mesh.area = reinterpret_cast<double*>(0x123456780000);
    // NOLINTNEXTLINE(clang-analyzer-core.FixedAddressDereference): that is the bug
    sum += *mesh.area; /* wild */
  } else if (mode == "at") {
    sum += solver->weights.at(cell + 1); /* at */
  } else if (mode == "divide") {
    const int parts = cell - 2;
    const long share = mesh.cells / (parts + 0L); /* divide */
    sum += static_cast<double>(share);
  } else {
    sweeps_done = 41;
    sweep(nullptr);
  }
  return sum;
}

}  // namespace

int main(int argc, char** argv) {
  Solver solver;
  std::printf("%g\n", step(&solver, argc > 1 ? argv[1] : "chain", 2));
}
