package main

import "testing"

func TestNamedTokensAloneGuardTheServer(t *testing.T) {
	t.Parallel()
	file := writeFile(t, "unless.toml", "[tokens.shop]\nsecret_env = 'SHOP'\nroles = ['schedule']\nkinds = ['expire']\n")
	// The certificate is read after the check for a token, and before the address is bound.
	launchServer(t, []string{"SHOP=shop-secret"}, "--config", file, "--listen", "0.0.0.0:0", "--tls-cert", file, "--tls-key", file).expect(1, "--tls-cert and --tls-key")
	s := serve(t, []string{"SHOP=shop-secret"}, "--config", file, "--data", t.TempDir())
	s.run("stats").expect(1, "the token is missing or wrong")
	s.env = append(s.env, "UNLESS_TOKEN=shop-secret")
	s.run("schedule", "expire", "a", "--after", "1h").expect(0, "scheduled")
	s.run("cancel", "expire", "a").expect(0, "cancelled")
	s.run("cancel", "--tag", "t", "--kind", "expire").expect(3, "nothing matched")
	s.run("cancel", "other", "a").expect(1, `the token "shop" is limited to the kinds [expire]`, "a token that may do this")
	lacks(t, s.run("stats").expect(1, "needs the role read").output(), "--allow-host")
}
