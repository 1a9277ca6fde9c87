package embedded

import (
	"os"
	"runtime"
	"syscall"
	_ "unsafe" // For go:linkname.
)

// syncData syncs a file's content and size, and leaves out its times.
func syncData(file *os.File) error {
	defer runtime.KeepAlive(file)
	for {
		switch errno := blockingFdatasync(file.Fd()); errno {
		case 0:
			return nil
		case syscall.EINTR:
		default:
			return &os.PathError{Op: "sync", Path: file.Name(), Err: errno}
		}
	}
}

// blockingFdatasync tells the runtime that the call will block, so that its processor runs other goroutines at once.
//
// After an ordinary system call the runtime takes a while to notice that. A round syncs more files than a small
// machine has processors, so the whole program would stand still for a part of every round.
// The stack must not grow between the two calls to the runtime, which keeps both open to other packages.
//
//go:nosplit
func blockingFdatasync(fd uintptr) syscall.Errno {
	entersyscallblock()
	_, _, errno := syscall.RawSyscall(syscall.SYS_FDATASYNC, fd, 0, 0)
	exitsyscall()
	return errno
}

//go:linkname entersyscallblock runtime.entersyscallblock
func entersyscallblock()

//go:linkname exitsyscall runtime.exitsyscall
func exitsyscall()
