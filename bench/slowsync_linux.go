package main

import (
	"errors"
	"fmt"
	"os/exec"
	"runtime"
	"time"
	"unsafe"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// maxHeldSyncs bounds the syncs that are delayed at once. Further ones wait in the kernel for their delay to begin.
const maxHeldSyncs = 4096

// notification and response are the kernel's seccomp_notif and seccomp_notif_resp.
type (
	notification struct {
		id uint64
		_  [72]byte
	}
	response struct {
		id    uint64
		_     [12]byte
		flags uint32
	}
)

// heldSync is a call that waits in the kernel for our word.
type heldSync struct {
	id    uint64
	until time.Time
}

// runWithSlowSyncs runs a command, and delays each sync that it or its descendants make, in whatever language.
// A seccomp filter has the kernel hold the call until we let it go on. Other calls and signals pass untouched,
// and syncs that are made at once still overlap.
func runWithSlowSyncs(cmd *exec.Cmd) error {
	listener, err := startFiltered(cmd)
	if err != nil {
		return err
	}
	defer unix.Close(listener)
	held := make(chan heldSync, maxHeldSyncs)
	var group errgroup.Group
	group.Go(cmd.Wait)
	group.Go(func() error {
		defer close(held)
		return receiveSyncs(listener, held)
	})
	group.Go(func() error { return releaseSyncs(listener, held) })
	return group.Wait()
}

// startFiltered starts the command from a thread that has the filter, since a child inherits it.
func startFiltered(cmd *exec.Cmd) (listener int, err error) {
	started := make(chan struct{})
	go func() {
		defer close(started)
		// The thread is never unlocked, so it ends with this goroutine.
		runtime.LockOSThread()
		if listener, err = filterSyncs(); err != nil {
			err = fmt.Errorf("delay syncs, which needs Linux 5.19 and seccomp: %w", err)
			return
		}
		if err = cmd.Start(); err != nil {
			_ = unix.Close(listener)
		}
	}()
	<-started
	return listener, err
}

// filterSyncs has this thread's syncs reported to the file that it returns.
func filterSyncs() (listener int, err error) {
	const jumpIfEqual = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // The number of the call.
		{Code: jumpIfEqual, K: unix.SYS_FSYNC, Jt: 3},
		{Code: jumpIfEqual, K: unix.SYS_FDATASYNC, Jt: 2},
		{Code: jumpIfEqual, K: unix.SYS_SYNCFS, Jt: 1},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_USER_NOTIF},
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	// A signal must not start a delay anew, and the filter must not bring the CPU's slow mitigations with it.
	const flags = unix.SECCOMP_FILTER_FLAG_NEW_LISTENER | unix.SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV |
		unix.SECCOMP_FILTER_FLAG_SPEC_ALLOW
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, flags, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, errno
	}
	return int(fd), nil
}

// receiveSyncs returns once no process has the filter any more.
func receiveSyncs(listener int, held chan<- heldSync) error {
	for {
		ready := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
		_, err := unix.Poll(ready, -1)
		if err == nil && ready[0].Revents&unix.POLLIN == 0 {
			return nil
		}
		var call notification
		if err == nil {
			err = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(&call))
		}
		switch {
		case err == nil:
			held <- heldSync{call.id, time.Now().Add(syncDelay)}
		case errors.Is(err, unix.EINTR), errors.Is(err, unix.ENOENT):
			// A signal came to us, or to the caller, which then calls again.
		default:
			return fmt.Errorf("receive a sync: %w", err)
		}
	}
}

func releaseSyncs(listener int, held <-chan heldSync) (failure error) {
	for call := range held {
		// Go's own sleep can be a millisecond late.
		for left := time.Until(call.until); left > 0; left = time.Until(call.until) {
			wait := unix.NsecToTimespec(left.Nanoseconds())
			_ = unix.Nanosleep(&wait, nil)
		}
		answer := response{id: call.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
		var err error = unix.EINTR
		for errors.Is(err, unix.EINTR) {
			err = ioctl(listener, unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer))
		}
		// ENOENT says that the caller was killed meanwhile.
		if err != nil && !errors.Is(err, unix.ENOENT) {
			failure = fmt.Errorf("release a sync: %w", err)
		}
	}
	return failure
}

func ioctl(fd int, request uintptr, argument unsafe.Pointer) error {
	if _, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(fd), request, uintptr(argument)); errno != 0 {
		return errno
	}
	return nil
}
