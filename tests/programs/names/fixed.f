C     Fixed form, with a procedure that has no interface.
      PROGRAM MAIN
      REAL X(10), Y(10), Z(10)
      X = 1
      Y = 2
      CALL ADD(10, X, Y, Z)
      END

      SUBROUTINE ADD(N, A, B, C)
      REAL A(N), B(N), C(N)
C     => copyin a < x; copyin b < y; copyout c < z
C$ACC DATA
C     A comment between the lines
C$ACC+COPYIN(A,
*$ACC1 B) COPYOUT(C)
C     => present c < z; implicit copy a < x; implicit copy b < y
!$ACC PARALLEL LOOP
!$ACC&PRESENT(C)
      DO 10 I = 1, N
        C(I) = A(I) + B(I)
   10 CONTINUE
C$ACC END DATA
      END
