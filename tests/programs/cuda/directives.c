/* Data directives alone, which libgomp's own plug-in carries out on the stand-in. */
static double a[1000], b[500];

int main(void)
{
#pragma acc enter data copyin(a) /* the first directive */
#pragma acc data copy(b)
  {
#pragma acc update self(a[0:100])
  }
#pragma acc exit data delete(a)
  return 0;
}
