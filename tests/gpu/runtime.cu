// A program on CUDA's runtime library. With the argument `twice` it frees an allocation twice, and
// with `fault` a kernel writes to address 0.
#include <cstdio>
#include <cstring>
#include <numeric>
#include <vector>

__global__ void scale(float *values, int count, float factor)
{
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < count) values[i] *= factor;
}

int main(int argc, char **argv)
{
  const char *bug = argc > 1 ? argv[1] : "";
  const int count = 1 << 16, bytes = count * sizeof(float);
  std::vector<float> host(count, 1);
  float *values, *spare, *pinned, *plane;
  size_t pitch;
  cudaMalloc(&values, bytes);
  cudaMallocAsync(&spare, bytes, 0);
  cudaMallocPitch(&plane, &pitch, 100 * sizeof(float), 20);
  cudaMallocHost(&pinned, bytes);
  cudaMemcpy(values, host.data(), bytes, cudaMemcpyHostToDevice);
  cudaMemset(spare, 0, bytes);
  for (int step = 0; step < 5; step++) {
    scale<<<count / 256, 256>>>(strcmp(bug, "fault") ? values : nullptr, count, 2); // the launch
    cudaMemcpyAsync(spare, values, bytes, cudaMemcpyDeviceToDevice);
    cudaMemcpyAsync(pinned, spare, bytes, cudaMemcpyDefault);
  }
  if (cudaDeviceSynchronize() != cudaSuccess) return 1;
  cudaMemcpy2D(plane, pitch, pinned, 400, 400, 20, cudaMemcpyHostToDevice);
  cudaMemcpy2D(host.data(), 400, plane, pitch, 400, 20, cudaMemcpyDeviceToHost);
  printf("%.0f\n", std::accumulate(host.begin(), host.end(), 0.0));
  cudaFreeAsync(spare, 0);
  cudaFree(plane);
  cudaFreeHost(pinned);
  cudaFree(values);
  if (strcmp(bug, "twice") == 0) cudaFree(values); // the second free
  return cudaDeviceSynchronize() != cudaSuccess;
}
