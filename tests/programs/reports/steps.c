/* Fails after many steps, long after it mapped its data. */
double field[100], halo[10];

int main(void)
{
#pragma acc enter data copyin(field)
  for (int step = 0; step < 20000; step++) {
#pragma acc data present(field)
    {}
  }
#pragma acc data present(halo)
  {}
  return 0;
}
