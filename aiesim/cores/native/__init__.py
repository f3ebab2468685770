"""The loops that touch values, written as LLVM IR over generic vectors, for any CPU."""
