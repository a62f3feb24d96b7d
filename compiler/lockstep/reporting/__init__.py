"""The ledger, for people: finding records, explaining one, and summing many."""
