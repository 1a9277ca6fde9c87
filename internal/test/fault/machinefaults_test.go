//go:build fault && linux

package fault

import (
	"math/rand/v2"
	"slices"
	"time"
)

// machineFaults are those of three `unless serve --peers`.
func (in *injector) machineFaults() []injection {
	c, heal := in.cluster, func(*node) { in.cluster.router.heal() }
	// An election takes 4 to 9 s, so most partitions see a new leader while the old one still believes that it leads.
	partition := func(kind string, harm func(*node)) injection {
		return in.onLeader(kind, 6*time.Second, 11*time.Second, harm, heal)
	}
	return []injection{
		in.onLeader("kill leader", time.Second, 8*time.Second, (*node).kill, (*node).start),
		in.onLeader("freeze leader", 6*time.Second, 11*time.Second, (*node).freeze, (*node).thaw),
		partition("isolate leader", c.isolate),
		partition("drop packets to leader", c.deafen),
		partition("drop packets from leader", c.mute),
		partition("part one follower from leader", c.partFromNext),
		in.onLeader("congest leader", 2*time.Second, 5*time.Second, func(n *node) { c.router.congest(n.machine) }, heal),
		in.onLeader("empty a disk", 0, 3*time.Second, in.emptyDisk, (*node).start),
		in.onLeader("cut the power of one node", time.Second, 8*time.Second,
			func(n *node) { in.cutPower(n) }, func(n *node) { in.restorePower(n) }),
		func(r *rand.Rand) {
			in.inject("cut the power of every node", "at once", everyone, between(r, 0, 2*time.Second),
				func() { in.cutPower(c.nodes...) }, func() { in.restorePower(c.nodes...) })
		},
		func(*rand.Rand) { in.inject("rolling restart", "by /readyz", everyone, 0, in.restartInTurn, func() {}) },
		in.killBrokers,
	}
}

func (c *cluster) others(n *node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(other *node) bool { return other == n })
}

func (c *cluster) isolate(n *node) {
	c.deafen(n)
	c.mute(n)
}

func (c *cluster) deafen(n *node) {
	for _, other := range c.others(n) {
		c.router.drop(other.machine, n.machine)
	}
}

func (c *cluster) mute(n *node) {
	for _, other := range c.others(n) {
		c.router.drop(n.machine, other.machine)
	}
}

// partFromNext leaves the third node in touch with both.
func (c *cluster) partFromNext(n *node) {
	next := c.nodes[(slices.Index(c.nodes, n)+1)%nodeCount]
	c.router.drop(n.machine, next.machine)
	c.router.drop(next.machine, n.machine)
}

func (in *injector) emptyDisk(n *node) {
	n.kill()
	report(in.t, n.disk.Replace())
}

// cutPower stops the nodes at the same moment. No node sees its disk fail, and no peer sees a connection close.
func (in *injector) cutPower(nodes ...*node) {
	for _, n := range nodes {
		n.freeze()
	}
	for _, n := range nodes {
		n.awaitFrozen()
		report(in.t, n.disk.CutPower())
	}
	for _, n := range nodes {
		in.cluster.mute(n)
		n.kill()
	}
}

func (in *injector) restorePower(nodes ...*node) {
	for _, n := range nodes {
		report(in.t, n.disk.Boot())
	}
	in.cluster.router.heal()
	for _, n := range nodes {
		n.start()
	}
}

// restartInTurn stops a node as soon as the one before it says that it is ready. The other two must then do without it.
func (in *injector) restartInTurn() {
	for _, n := range in.cluster.nodes {
		n.stop()
		report(in.t, in.cluster.awaitLeaders(in.t.Context(), false))
		n.start()
		report(in.t, n.awaitReady(in.t.Context()))
		if in.t.Failed() {
			return
		}
	}
}
