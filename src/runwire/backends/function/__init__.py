"""A plain async function as an agent."""
