"""How each family of models is recognised, fed and decoded."""
