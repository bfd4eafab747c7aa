//go:build !race

#include "textflag.h"

// ADD adds the CX bytes at SI and DX into DI, 128 at a time.
#define ADD(instruction) \
	XORQ        AX, AX               \
loop:                                    \
	VMOVDQU     (SI)(AX*1), Y0       \
	VMOVDQU     32(SI)(AX*1), Y1     \
	VMOVDQU     64(SI)(AX*1), Y2     \
	VMOVDQU     96(SI)(AX*1), Y3     \
	instruction (DX)(AX*1), Y0, Y0   \
	instruction 32(DX)(AX*1), Y1, Y1 \
	instruction 64(DX)(AX*1), Y2, Y2 \
	instruction 96(DX)(AX*1), Y3, Y3 \
	VMOVDQU     Y0, (DI)(AX*1)       \
	VMOVDQU     Y1, 32(DI)(AX*1)     \
	VMOVDQU     Y2, 64(DI)(AX*1)     \
	VMOVDQU     Y3, 96(DI)(AX*1)     \
	ADDQ        $128, AX             \
	CMPQ        AX, CX               \
	JB          loop                 \
	VZEROUPPER

#define ARGUMENTS \
	MOVQ dst_base+0(FP), DI \
	MOVQ dst_len+8(FP), CX  \
	MOVQ a_base+24(FP), SI  \
	MOVQ b_base+48(FP), DX

TEXT ·addFloat32(SB), NOSPLIT, $0-72
	ARGUMENTS
	ADD(VADDPS)
	RET

TEXT ·addFloat64(SB), NOSPLIT, $0-72
	ARGUMENTS
	ADD(VADDPD)
	RET

TEXT ·addInt8(SB), NOSPLIT, $0-72
	ARGUMENTS
	ADD(VPADDB)
	RET

TEXT ·addInt16(SB), NOSPLIT, $0-72
	ARGUMENTS
	ADD(VPADDW)
	RET

TEXT ·addInt32(SB), NOSPLIT, $0-72
	ARGUMENTS
	ADD(VPADDD)
	RET

TEXT ·addInt64(SB), NOSPLIT, $0-72
	ARGUMENTS
	ADD(VPADDQ)
	RET
