package cli

import (
	"github.com/spf13/cobra"

	"github.com/unless/unless/cmd/unless/internal/terminal"
)

const keyTenantUsage = "the key's tenant; the command is refused if the key belongs to another"

func addTenantFlag(cmd *cobra.Command, into *string) {
	cmd.Flags().StringVar(into, "tenant", "", keyTenantUsage)
}

// allowTenantWithKey is for a command whose --tenant is a filter if it has no KEY.
func allowTenantWithKey(cmd *cobra.Command) {
	cmd.Flags().Lookup("tenant").Usage += "; with a KEY, " + keyTenantUsage
}

// withTenant keeps a suggested command to a tenant, if there is one.
func withTenant(command, tenant string) string {
	if tenant == "" {
		return command
	}
	return command + " --tenant " + terminal.Word(tenant)
}
