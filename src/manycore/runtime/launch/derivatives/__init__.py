"""The launches that compute derivatives of a launch. Only a gradient loads them."""
