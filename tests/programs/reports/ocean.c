/* With any argument, `drag` is never mapped. */
double speed[200], drag[200];

int main(int argc, char **argv)
{
#pragma acc enter data copyin(speed)
  if (argc == 1) {
#pragma acc enter data copyin(drag)
  }
#pragma acc parallel loop async(1) \
    present(speed, drag)
  for (int i = 0; i < 200; i++) speed[i] += drag[i];
#pragma acc wait
#pragma acc exit data copyout(speed) delete(drag)
  return 0;
}
