"""The names that plan files imported before harness.plans. They stay, and the harness itself uses none of them."""
