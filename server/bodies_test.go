package server

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/unless/unless/internal/test/testkit"
	"github.com/unless/unless/internal/wire"
)

// stall sends these bodies but for their last byte. It returns once the server has taken or refused each.
func (r *rig) stall(path string, bodies, size int) {
	part := []byte(strings.Repeat(" ", size-1))
	var senders sync.WaitGroup
	for range bodies {
		conn := testkit.Must(net.Dial("tcp", strings.TrimPrefix(r.url, "http://")))(r.t)
		r.t.Cleanup(func() { _ = conn.Close() })
		testkit.Check(r.t, conn.SetDeadline(time.Now().Add(testkit.Patience)))
		testkit.Check(r.t, conn.(*net.TCPConn).SetWriteBuffer(64<<10))
		senders.Go(func() {
			_, _ = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n", path, size)
			_, _ = conn.Write(part)
		})
	}
	senders.Wait()
}

// It measures the whole process, so it runs alone.
func TestSlowBodiesShareOneBoundAndStarveNoOne(t *testing.T) {
	r := newRig(t, Config{}, withBodyTimeout(time.Hour)).allowPull()
	r.due("a")
	held := r.claim(1)[0]
	before := liveHeap()
	r.stall("/v1/heartbeat", 20, wire.MaxHeartbeatBytes)
	if grown := liveHeap() - before; grown > 80<<20 {
		t.Errorf("the slow bodies hold %d MiB", grown>>20)
	}

	padding := strings.Repeat(" ", 2<<20)
	r.schedule("job", "small", time.Hour, "1")
	r.schedule("job", "large", time.Hour, `"`+padding[:200<<10]+`"`)
	beats := post[wire.HeartbeatResult](r, "/v1/heartbeat", heartbeatOf("0s", held)+padding)
	equal(t, "a large heartbeat", statuses(beats), "running")
	post[wire.BatchResult](r, "/v1/schedule/batch", `{"items":[]}`+padding)
}

func withRoomForBodies(bytes int) mounting {
	return func(s *Server) http.Handler {
		s.bodyTimeout, s.bodies.limit = time.Hour, bytes
		return s
	}
}

func (r *rig) awaitRoomTaken(bytes int) {
	r.t.Helper()
	testkit.Eventually(r.t, fmt.Sprint(bytes, " bytes of room are taken"), func() bool {
		r.server.bodies.mu.Lock()
		defer r.server.bodies.mu.Unlock()
		return r.server.bodies.used == bytes
	})
}

// fillsRoom is the size of a body that needs all of the room in the tests below.
const (
	smallRoom = 4 * bodyChunk
	fillsRoom = freeBodyBytes + smallRoom
)

func padded(body string) string { return body + strings.Repeat(" ", fillsRoom-len(body)) }

func TestABodyThatIsCutOffIsToldToComeAgain(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, withRoomForBodies(smallRoom))
	body := padded(`{"kind":"k","key":"a"}`)
	slow := r.begin("/v1/cancel", fmt.Sprint("Content-Length: ", len(body)), body[:len(body)-1])
	r.awaitRoomTaken(smallRoom - bodyChunk)
	post[wire.CancelResult](r, "/v1/cancel", body)
	r.refused(slow(), http.StatusServiceUnavailable, "", "nothing was written")
	r.awaitRoomTaken(0)
}

func TestAHeartbeatThatWaitsGivesWayByAnsweringEarly(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, withRoomForBodies(smallRoom)).allowPull()
	r.due("a")
	held := r.claim(1)[0]
	r.Jump(time.Millisecond)
	waiting := r.poll(t.Context(), "/v1/heartbeat", padded(heartbeatOf("60s", held)))
	r.awaitRenewal(held)
	r.awaitRoomTaken(smallRoom)
	post[wire.CancelResult](r, "/v1/cancel", padded(`{"kind":"k","key":"a"}`))
	equal(t, "the heartbeat", statuses(decoded[wire.HeartbeatResult](r, testkit.Receive(t, waiting), http.StatusOK)), "running")
}

func TestAClaimThatWaitsHoldsNoRoom(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, withRoomForBodies(smallRoom)).allowPull()
	waiting := r.poll(t.Context(), "/v1/claim", padded(`{"kind":"job","wait":"60s"}`))
	r.awaitWaitingClaim()
	post[wire.ScheduleResult](r, "/v1/schedule", padded(`{"kind":"job","key":"a","after":"0s"}`))
	equal(t, "the jobs", len(decoded[wire.ClaimResult](r, testkit.Receive(t, waiting), http.StatusOK).Jobs), 1)
}

func TestABodyOfUnknownLengthArrivesWhole(t *testing.T) {
	t.Parallel()
	r := newRig(t, Config{}, atRoot)
	for _, size := range []int{freeBodyBytes - 1, freeBodyBytes, freeBodyBytes + 1, freeBodyBytes + bodyChunk, wire.MaxBodyBytes} {
		const command = `{"kind":"k","key":"a"}`
		body := io.MultiReader(strings.NewReader(strings.Repeat(" ", size-len(command))), strings.NewReader(command))
		response := r.open(http.MethodPost, "/v1/cancel", body)
		testkit.Check(t, response.Body.Close())
		equal(t, fmt.Sprint("the status for ", size, " bytes"), response.StatusCode, http.StatusOK)
	}
	r.awaitRoomTaken(0)
}
