"""The rules by which other kinds of quota become QuotaGroups and Flavors."""
