/* Two bytes, which libgomp puts side by side on the GPU unless an argument asks for a directive each. */
int main(int count, char **arguments) {
  char on = 1, off = 0;
#pragma acc data copy(on) if (count > 1)
#pragma acc data copy(on, off)
#pragma acc serial
  on = off;
}
