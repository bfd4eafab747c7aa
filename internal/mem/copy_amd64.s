//go:build !race

#include "textflag.h"

// n is at least 128. The last 128 bytes are copied apart, and may overlap the
// loop's. Registers from Z16 up need no VZEROUPPER.
TEXT ·copyAVX512(SB), NOSPLIT, $0-24
	MOVQ dst+0(FP), DI
	MOVQ src+8(FP), SI
	MOVQ n+16(FP), CX
	SUBQ $128, CX
	XORL AX, AX
loop:
	VMOVDQU64 (SI)(AX*1), Z16
	VMOVDQU64 64(SI)(AX*1), Z17
	VMOVDQU64 Z16, (DI)(AX*1)
	VMOVDQU64 Z17, 64(DI)(AX*1)
	ADDQ $128, AX
	CMPQ AX, CX
	JLT  loop
	VMOVDQU64 (SI)(CX*1), Z16
	VMOVDQU64 64(SI)(CX*1), Z17
	VMOVDQU64 Z16, (DI)(CX*1)
	VMOVDQU64 Z17, 64(DI)(CX*1)
	RET
