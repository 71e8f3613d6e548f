char cells[25000], odd[64];

int main(void) {
  for (int i = 0; i < 25000; i++) {
#pragma acc enter data create(cells[i:1])
  }
#pragma acc enter data create(odd)
  return 0;
}
