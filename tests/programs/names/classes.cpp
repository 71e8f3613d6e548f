// Members, references and containers.
#include <array>
#include <memory>
#include <vector>

namespace model {
double coefficients[5];

template <class T> struct Field {
  int n;
  T *values;
  explicit Field(int n) : n(n), values(new T[n]()) {}

  __attribute__((noipa)) void upload() {
    // => copyin this < heat
#pragma acc enter data copyin(this[0:1])
    T *data = values;
    // => copyin data
#pragma acc enter data copyin(data[0:n])
  }
};
} // namespace model

struct Base { double *inherited; };
struct Derived : Base { int own; };

__attribute__((noipa)) static void by_reference(double (&row)[5]) {
  // => copy row < coefficients
#pragma acc data copy(row)
  {}
}

__attribute__((noipa)) static void by_pointer(double *p, int n) {
  // => copy p < cells; copy p < small; copy p < owned
#pragma acc data copy(p[0:n])
  {}
}

int main() {
  model::Field<float> heat(6);
  heat.upload();
  by_reference(model::coefficients);
  std::vector<double> cells(40);
  std::array<double, 3> small{};
  static auto owned = std::make_unique<double[]>(4);
  by_pointer(cells.data() + 8, 4);
  by_pointer(small.data(), 3);
  by_pointer(owned.get(), 4);
  Derived d{{new double[4]}, 0};
  // => copyin d
#pragma acc enter data copyin(d)
  // => copyin d.inherited; attach d.inherited
#pragma acc enter data copyin(d.inherited[0:4])
  // => copyin model::coefficients
#pragma acc enter data copyin(model::coefficients)
}
